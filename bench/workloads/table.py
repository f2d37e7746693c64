"""A table of sales items to typed Parquet, beside Polars, DuckDB and pyarrow."""

from collections.abc import Iterator
from functools import partial
from importlib.metadata import version

import polars as pl

from harness import items
from harness.bench import Bench
from harness.compare import require_same
from harness.figures import Figure, at_most
from harness.server import ADD_ON, SOAP, serve

PEERS = {"polars": "Polars", "duckdb": "DuckDB", "pyarrow": "pyarrow"}
TRANSPORTS = {"add-on": ADD_ON, "SOAP": SOAP}
# With `stored`, rows come in the order of the peers' pages.
SYSTEMS = {"wide reader": "reader=1&unsorted=stored", "generation 3": "reader=3&unsorted=stored"}


def run(bench: Bench) -> Iterator[Figure]:
    data = items.prepare(bench)
    outputs = {name: bench.scratch(f"items-{name}") for name in PEERS}
    peers = {
        name: bench.best(partial(bench.peer, f"items_{name}", data, out))
        for name, out in outputs.items()
    }
    for name, usage in peers.items():
        yield Figure(f"{PEERS[name]} {version(name)}", str(usage))
    with serve(bench.agent, data) as server:
        for system, settings in SYSTEMS.items():
            server.configure(settings)
            for transport, path in TRANSPORTS.items():
                project = bench.table_project(server.url + path, items.TABLE)
                ours = bench.best(partial(project.first_load, bench.rows(items.ROWS)))
                for out in outputs.values():
                    require_same(pl.scan_parquet(project.files), pl.scan_parquet(out), items.KEY)
                polars = peers["polars"]
                yield Figure(f"agent, {system}, {transport}", str(ours))
                yield at_most("… CPU against Polars", ours.cpu / polars.cpu, 1 / 2)
                yield at_most("… memory against Polars", ours.mebibytes / polars.mebibytes, 1 / 3)
