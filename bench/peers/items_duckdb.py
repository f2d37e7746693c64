"""Usage: items_duckdb.py DATA OUT  Turns pages of RFC_READ_TABLE into typed Parquet."""

import json
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import duckdb

# substr is linear in its offset on text that is not ASCII, so rows are cut into blocks first.
BLOCK = 8


def typed(field: dict[str, Any], block: str, start: int) -> str:
    length = field["length"]
    text = f"substr({block}, {start}, {length})"
    if field["type"] == "C":
        return f"rtrim({text}, ' ')"
    if field["type"] == "D":
        return f"try_strptime(nullif({text}, '00000000'), '%Y%m%d')::DATE"
    if field["type"] == "P":
        size = f"substr({block}, {start}, {length - 1})::DECIMAL(18, {field['scale']})"
        sign = f"substr({block}, {start + length - 1}, 1)"
        return f"CASE WHEN {sign} = '-' THEN -({size}) ELSE {size} END"
    return text


data, out = map(Path, sys.argv[1:])
schema = json.loads((data / "schema.json").read_text())
blocks, columns = [], []
for first in range(0, len(schema), BLOCK):
    group = schema[first : first + BLOCK]
    base = group[0]["offset"]
    blocks.append(f"substr(wa, {base + 1}, {sum(f['length'] for f in group)}) b{first}")
    columns += [f"{typed(f, f'b{first}', f['offset'] - base + 1)} AS {f['name']}" for f in group]
# On pages that are one document each, read_json costs ten times as much as this.
lines = "SELECT unnest(json_extract_string(content, '$.DATA[*].WA')) wa FROM read_text($files)"
query = f"SELECT {', '.join(columns)} FROM (SELECT {', '.join(blocks)} FROM ({lines}))"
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
