"""Usage: items_polars.py DATA OUT  Turns pages of RFC_READ_TABLE into typed Parquet."""

import json
import sys
from pathlib import Path
from typing import Any

import polars as pl


def typed(field: dict[str, Any]) -> pl.Expr:
    text = pl.col(field["name"])
    if field["type"] == "C":
        return text.str.strip_chars_end(" ")
    if field["type"] == "D":
        return text.str.to_date("%Y%m%d", strict=False)
    if field["type"] == "P":
        size = text.str.strip_chars(" -").cast(pl.Decimal(18, field["scale"]))
        return pl.when(text.str.ends_with("-")).then(-size).otherwise(size).alias(field["name"])
    return text


data, out = map(Path, sys.argv[1:])
schema = json.loads((data / "schema.json").read_text())
slots = [pl.col("WA").str.slice(f["offset"], f["length"]).alias(f["name"]) for f in schema]
# A page is one line, so the streaming NDJSON reader, which is the quickest, can take it.
shape = {"DATA": pl.List(pl.Struct({"WA": pl.String}))}
pages = pl.scan_ndjson(sorted(data.glob("pages/*.json")), schema=shape)
rows = pages.explode("DATA").unnest("DATA").select(slots).select(map(typed, schema))
rows.sink_parquet(out / "0.parquet", compression="zstd", compression_level=1)
