"""Usage: jobs_dlt.py DATA URL OUT  Loads an OData entity set into Parquet with dlt.

Rows are handed to dlt as Arrow tables, which is its quickest way.
"""

import json
import os
import sys
from collections.abc import Callable, Iterator
from decimal import Decimal
from pathlib import Path
from typing import Any

import dlt
import pyarrow as pa
from dlt.sources.helpers.rest_client.client import RESTClient
from dlt.sources.helpers.rest_client.paginators import JSONLinkPaginator

INSTANT = pa.timestamp("ms", "UTC")
TYPES: dict[str, tuple[Any, Callable[[Any], object]]] = {
    "String": (pa.string(), str),
    "Boolean": (pa.bool_(), bool),
    "Int64": (pa.int64(), int),
    "Decimal": (pa.decimal128(18, 4), Decimal),
    "DateTime": (INSTANT, lambda text: int(text[6:-2])),
    "DateTimeOffset": (INSTANT, lambda text: int(text[6:-7])),
}

data, url, out = sys.argv[1:]
os.environ.update(
    RUNTIME__DLTHUB_TELEMETRY="false", DLT_DATA_DIR=f"{out}/dlt", SCHEMA__NAMING="direct"
)
schema: dict[str, str] = json.loads(Path(data, "schema.json").read_text())


def column(page: list[Any], name: str) -> Any:
    kind, convert = TYPES[schema[name]]
    return pa.array([None if row[name] is None else convert(row[name]) for row in page], kind)


def jobs() -> Iterator[Any]:
    client = RESTClient(url, paginator=JSONLinkPaginator("d.__next"), data_selector="d.results")
    client.session.trust_env = False
    for page in client.paginate("odata/v2/EmpJob"):
        yield pa.table({name: column(page, name) for name in schema})


lake = dlt.destinations.filesystem(f"{out}/lake")
pipeline = dlt.pipeline("peer", f"{out}/state", destination=lake, dataset_name="hr")
pipeline.run(jobs(), table_name="jobs", loader_file_format="parquet")
