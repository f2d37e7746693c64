"""Peak memory on a table of 400 columns, at two sizes."""

import shutil
import sys
from collections.abc import Iterator

import polars as pl

from harness import items
from harness.bench import Bench
from harness.figures import Figure, at_most
from harness.measure import Usage
from harness.server import ADD_ON, Server, serve

TABLE = "ZWIDE"
COLUMNS = 400


def load(bench: Bench, server: Server, rows: int) -> Usage:
    items.derive(server, TABLE, rows, "4000000 + doc", COLUMNS)
    project = bench.table_project(server.url + ADD_ON, TABLE)
    usage = project.first_load(rows)
    cents = f"SELECT sum(CAST(replace(NETWR_5, '.', '') AS INTEGER)) AS cents FROM {TABLE}"
    totals = [pl.struct(items.KEY).n_unique(), pl.col("NETWR_5").sum() * 100]
    written = pl.scan_parquet(project.files).select(totals).collect().row(0)
    if written != (rows, server.sql(cents)[0]["cents"]):
        sys.exit(f"the dataset of {TABLE} differs from its source")
    shutil.rmtree(project.folder / "datasets")
    return usage


def run(bench: Bench) -> Iterator[Figure]:
    few, many = bench.rows(200_000), bench.rows(2_000_000)
    with serve(bench.agent, items.prepare(bench)) as server:
        server.configure("unsorted=stored")
        small, large = load(bench, server, few), load(bench, server, many)
    yield Figure(f"{few:,} rows", str(small))
    yield Figure(f"{many:,} rows", str(large))
    yield at_most("… peak memory", large.mebibytes, 512, "MiB")
    yield at_most("… against the smaller table", large.mebibytes / small.mebibytes, 1.25)
