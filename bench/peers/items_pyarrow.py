"""Usage: items_pyarrow.py DATA OUT  Turns pages of RFC_READ_TABLE into typed Parquet."""

import gc
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import orjson
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

# Slicing by character is linear in the offset, so rows are cut into blocks first.
BLOCK = 8


def typed(field: dict[str, Any], text: pa.Array) -> pa.Array:
    if field["type"] == "C":
        return pc.ascii_rtrim(text, " ")
    if field["type"] == "D":
        return pc.strptime(text, "%Y%m%d", "s", error_is_null=True).cast(pa.date32())
    if field["type"] == "P":
        size = pc.ascii_trim(text, " -").cast(pa.decimal128(18, field["scale"]))
        return pc.if_else(pc.ends_with(text, "-"), pc.negate(size), size)
    return text


def convert(page: Path) -> None:
    # pyarrow's own JSON reader refuses a document of this size.
    rest = pa.array([row["WA"] for row in orjson.loads(page.read_bytes())["DATA"]], pa.string())
    columns = {}
    for first in range(0, len(schema), BLOCK):
        group = schema[first : first + BLOCK]
        width = sum(field["length"] for field in group)
        block, rest = pc.utf8_slice_codeunits(rest, 0, width), pc.utf8_slice_codeunits(rest, width)
        for field in group:
            start = field["offset"] - group[0]["offset"]
            text = pc.utf8_slice_codeunits(block, start, start + field["length"])
            columns[field["name"]] = typed(field, text)
    options = {"compression": "zstd", "compression_level": 1, "store_decimal_as_integer": True}
    pq.write_table(pa.table(columns), out / f"{page.stem}.parquet", **options)


gc.disable()
data, out = map(Path, sys.argv[1:])
schema = orjson.loads((data / "schema.json").read_bytes())
with ThreadPoolExecutor(os.cpu_count()) as pool:
    list(pool.map(convert, sorted(data.glob("pages/*.json"))))
