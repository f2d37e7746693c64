"""Usage: merge_deltalake.py TABLE CHANGES KEY...  Upserts a Parquet file into a Delta table.

Prints the seconds that it took, without Python's start and imports.
"""

import sys
import time

import pyarrow.parquet as pq
from deltalake import DeltaTable

table, changes, *key = sys.argv[1:]
start = time.perf_counter()
same_key = " AND ".join(f't."{name}" = s."{name}"' for name in key)
# Not streaming lets it skip files by the smallest and largest changed key.
merge = DeltaTable(table).merge(
    pq.read_table(changes), same_key, source_alias="s", target_alias="t", streamed_exec=False
)
merge.when_matched_update_all().when_not_matched_insert_all().execute()
print(time.perf_counter() - start)
