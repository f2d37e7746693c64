"""Usage: jobs_duckdb.py DATA OUT  Turns OData pages into typed Parquet."""

import json
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import duckdb

TYPED = {
    "DateTime": "make_timestamp(substr({0}, 7, strlen({0}) - 8)::BIGINT * 1000)",
    "DateTimeOffset": "make_timestamp(substr({0}, 7, strlen({0}) - 13)::BIGINT * 1000)",
    "Int64": "{0}::BIGINT",
    "Decimal": "{0}::DECIMAL(18, 4)",
}

data, out = map(Path, sys.argv[1:])
schema: dict[str, str] = json.loads((data / "schema.json").read_text())
record = {name: "BOOLEAN" if kind == "Boolean" else "VARCHAR" for name, kind in schema.items()}
shape = json.dumps({"d": {"results": [record]}})
columns = [
    TYPED.get(kind, "{0}").format(f'r."{name}"') + f' AS "{name}"' for name, kind in schema.items()
]
# On pages that are one document each, read_json costs ten times as much as this.
records = f"SELECT unnest(from_json(content, '{shape}').d.results) r FROM read_text($files)"
query = f"SELECT {', '.join(columns)} FROM ({records})"
files = sorted(map(str, data.glob("pages/*.json")))
shards = min(os.cpu_count() or 1, len(files))
database = duckdb.connect(
    config={"autoinstall_known_extensions": False, "preserve_insertion_order": False}
)


def convert(shard: int) -> None:
    """One query over read_text keeps only one core busy, so there is one for each."""
    target = f"'{out}/{shard}.parquet' (FORMAT parquet, COMPRESSION zstd, COMPRESSION_LEVEL 1)"
    database.cursor().execute(f"COPY ({query}) TO {target}", {"files": files[shard::shards]})


with ThreadPoolExecutor(shards) as pool:
    list(pool.map(convert, range(shards)))
