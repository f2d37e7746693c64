"""Runs whose cost should follow the change and not the table: idle, merging and resumed."""

import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import polars as pl

from harness.bench import Bench, Project
from harness.compare import require_same
from harness.figures import Figure, at_least, at_most
from harness.measure import best
from harness.server import ADD_ON, Server, serve

SMALL, LARGE = "ZLEDGER_SMALL", "ZLEDGER"
ROWS = {SMALL: 500_000, LARGE: 5_000_000}
CHANGED_ROWS = 10_000
IDLE_RUNS = 10
REQUESTS, FILE_ROWS = 4, 50_000
KEY = ["MANDT", "BELNR", "BUZEI"]
# A row every ten seconds from 2020 on; `n` counts them from 1, as rowid does.
STAMP = "strftime('%Y%m%d%H%M%S', 1577836800 + {n} * 10, 'unixepoch') || '.0000000'"
FIELDS = {
    "*MANDT CLNT": "'100'",
    "*BELNR CHAR 10": "format('%010d', 100000000 + n / 4)",
    "*BUZEI NUMC 3": "format('%03d', n % 4 + 1)",
    "BUKRS CHAR 4": "format('%d000', n / 4 % 7 + 1)",
    "HKONT CHAR 10": "format('%010d', 400000 + n * 7919 % 900)",
    "KOSTL CHAR 10": "format('%010d', n * 104729 % 2500)",
    "SHKZG CHAR 1": "iif(n % 2, 'S', 'H')",
    "WRBTR DEC 13,2": "format('%d.%02d', n * n % 99991, n % 100)",
    "WAERS CUKY": "iif(n / 4 % 5, 'EUR', 'USD')",
    "SGTXT CHAR 50": "format('Invoice %d', n * 48271 % 2147483647)",
    "ZUONR CHAR 18": "iif(n % 3, '', format('%d', n * 31 % 1000003))",
    "UPD_TMSTMP DEC 21,7 element=TIMESTAMPL": STAMP.format(n="n"),
}


def generate(bench: Bench, folder: Path) -> None:
    with serve(bench.agent, folder) as server:
        for table, rows in ROWS.items():
            server.define("\n".join([f"table {table}", "index UPD_TMSTMP", *FIELDS]))
            server.sql(f"""
                WITH RECURSIVE counted (n) AS
                    (SELECT 1 UNION ALL SELECT n + 1 FROM counted LIMIT {bench.rows(rows)})
                INSERT INTO {table} SELECT {", ".join(FIELDS.values())} FROM counted;
                ANALYZE {table}""")


def loaded(bench: Bench, server: Server, table: str, transaction: str) -> Project:
    project = bench.table_project(
        server.url + ADD_ON, table, transactionType=transaction, incrementalField="UPD_TMSTMP"
    )
    project.first_load(bench.rows(ROWS[table]))
    return project


def idle(bench: Bench, server: Server, transaction: str) -> Figure:
    projects = [loaded(bench, server, table, transaction) for table in (SMALL, LARGE)]
    # In turns, so that other work on the machine disturbs both alike.
    rounds = [[project.sync(expected_rows=0) for project in projects] for _ in range(IDLE_RUNS)]
    small, large = (best(runs).wall * 1000 for runs in zip(*rounds, strict=True))
    name = f"{transaction} with nothing new, on ten times the rows"
    return at_most(name, large / small, 1.5, note=f"{small:.0f} ms, {large:.0f} ms")


def merge(bench: Bench, server: Server, recent: str) -> Iterator[Figure]:
    project = loaded(bench, server, LARGE, "MERGE")
    folder = bench.scratch("merge-deltalake")
    copy, changes = folder / "table", folder / "changes.parquet"
    shutil.copytree(project.delta_table, copy)
    types = pl.scan_parquet(project.files).collect_schema()
    ours, theirs = [], []
    for _ in range(bench.runs):
        rows = server.sql(f"""
            UPDATE {LARGE} SET WRBTR = format('%.2f', WRBTR + 1),
                UPD_TMSTMP = strftime('%Y%m%d%H%M%f') || '0000'
            WHERE {recent} RETURNING *""")
        pl.DataFrame(rows).cast(types).write_parquet(changes)
        ours.append(project.sync(expected_rows=len(rows)))
        theirs.append(bench.peer("merge_deltalake", copy, changes, *KEY))
    require_same(pl.scan_parquet(project.files), pl.scan_delta(copy), KEY)
    usage, peer = best(ours), min(theirs, key=lambda each: float(each.stdout))
    seconds = float(peer.stdout)
    yield Figure("deltalake's merge", f"{seconds:.2f} s, {peer.mebibytes:.0f} MiB")
    yield Figure(f"agent, merging {len(rows):,} keys into {bench.rows(ROWS[LARGE]):,}", str(usage))
    yield at_least("… speed against deltalake", seconds / usage.wall, 2)
    yield at_most("… peak memory", usage.mebibytes, 512, "MiB")


def resume(bench: Bench, server: Server) -> Figure:
    rows = bench.rows(ROWS[LARGE])
    project = bench.table_project(server.url + ADD_ON, LARGE, REQUESTS)

    def rows_served() -> float:
        """In whole rows' worth, since some calls return only keys."""
        return server.served(LARGE)["cells"] / len(FIELDS)

    server.reset_counters()
    project.first_load(rows)
    undisturbed = rows_served()
    project.forget()
    server.reset_counters()
    quiet = subprocess.DEVNULL
    with subprocess.Popen(project.command, cwd=project.folder, stdout=quiet, stderr=quiet) as load:
        while rows_served() < undisturbed / 2:
            if load.poll() is not None:
                sys.exit("the load ended before it could be killed")
            time.sleep(0.005)
        load.kill()
    project.sync()
    if pl.scan_parquet(project.files).select(pl.len()).collect().item() != rows:
        sys.exit("the resumed load has the wrong number of rows")
    twice = rows_served() - undisturbed
    return at_most("Read twice after a kill halfway", twice, REQUESTS * FILE_ROWS, "rows")


def run(bench: Bench) -> Iterator[Figure]:
    data = bench.cached("ledger", lambda folder: generate(bench, folder))
    recent = f"rowid > {bench.rows(ROWS[LARGE]) - bench.rows(CHANGED_ROWS)}"
    with serve(bench.agent, data) as server:
        # An earlier merge left these rows with new stamps.
        server.sql(f"UPDATE {LARGE} SET UPD_TMSTMP = {STAMP.format(n='rowid')} WHERE {recent}")
        yield idle(bench, server, "APPEND")
        yield idle(bench, server, "MERGE")
        yield resume(bench, server)
        yield from merge(bench, server, recent)
