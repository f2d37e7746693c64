"""SuccessFactors: EmpJob beside DuckDB and dlt, a large metadata document, and many entities."""

import json
import sys
from collections.abc import Iterator, Sequence
from functools import partial
from importlib.metadata import version
from pathlib import Path

import polars as pl

from harness import jobs
from harness.bench import Bench, Project
from harness.compare import require_same
from harness.figures import Figure, at_least, at_most
from harness.measure import Usage, measure
from harness.replay import replay
from harness.server import Server, serve

DLT_PAGES = 30
ENTITIES = 200
LATENCY = 0.1
REQUESTS = 4


def project(bench: Bench, name: str, url: str, **sync: object) -> Project:
    logon = {"type": "basic", "username": "api", "password": "sandbox"}
    source = {"type": "successfactors", "url": url, "companyId": "ACME", "auth": logon}
    return bench.project(name, {**source, "maxConcurrentRequests": REQUESTS}, sync)


def load(bench: Bench, data: Path, shape: str, expected: Path) -> Usage:
    rows = bench.rows(jobs.ROWS)
    with replay((data / "metadata.xml").read_bytes(), pages(data, shape), rows) as url:
        ours = project(bench, f"jobs-{shape}", url, entity="EmpJob")
        usage = bench.best(partial(ours.first_load, rows))
    stamps = pl.selectors.datetime().dt.replace_time_zone(None)
    written = pl.scan_parquet(ours.files).with_columns(stamps)
    require_same(written, pl.scan_parquet(expected), jobs.KEY)
    return usage


def pages(data: Path, shape: str) -> Sequence[Path]:
    return sorted((data / shape).glob("*.json"))


def dlt_rate(bench: Bench, data: Path) -> float:
    rows = min(bench.rows(jobs.ROWS), DLT_PAGES * jobs.PAGE_ROWS)
    out = bench.scratch("jobs-dlt")
    with replay(b"", pages(data, "pages")[:DLT_PAGES], rows) as url:
        usage = bench.best(lambda: bench.peer("jobs_dlt", data, url, bench.scratch(out.name)))
    if pl.read_parquet(out / "lake/hr/jobs").height != rows:
        sys.exit("dlt did not write every row")
    return rows / usage.wall


def job_records(bench: Bench) -> Iterator[Figure]:
    data, out = jobs.prepare(bench), bench.scratch("jobs-duckdb")
    duckdb = bench.best(partial(bench.peer, "jobs_duckdb", data, out))
    yield Figure(f"DuckDB {version('duckdb')}", str(duckdb))
    ours = load(bench, data, "pages", out)
    yield Figure("agent, from a server that ignores `$select`", str(ours))
    yield at_most("… CPU against DuckDB", ours.cpu / duckdb.cpu, 1 / 2)
    yield at_most("… memory against DuckDB", ours.mebibytes / duckdb.mebibytes, 1 / 3)
    theirs, rate = dlt_rate(bench, data), bench.rows(jobs.ROWS) / ours.wall
    note = f"{rate:,.0f} against {theirs:,.0f}"
    yield at_least(f"… rows a second against dlt {version('dlt')}", rate / theirs, 50, note=note)
    selected = load(bench, data, "selected", out)
    yield Figure("agent, from a server that honours `$select`", str(selected))
    sizes = [sum(page.stat().st_size for page in pages(data, s)) for s in ("selected", "pages")]
    gain = f"{selected.cpu / ours.cpu:.2f}× the CPU, {sizes[0] / sizes[1]:.2f}× the bytes"
    yield Figure("… against one that ignores it", gain)


def large_metadata(bench: Bench) -> Iterator[Figure]:
    document = jobs.tenant_metadata().encode()
    with replay(document, [], 0) as url:
        folder = bench.project("metadata", {"type": "odata", "url": url}, {}).folder
        usage = bench.best(
            partial(measure, bench.agent, "discover", "source", "--json", cwd=folder)
        )
    if not usage.stdout.count("Entity999"):
        sys.exit("discover did not list every entity")
    name = f"`agent discover` on {len(document) / 1e6:.1f} MB of metadata"
    yield at_most(name, usage.wall * 1000, 150, "ms")


def many_entities(bench: Bench) -> Iterator[Figure]:
    with serve(bench.agent, bench.scratch("tenant"), "--extra-sets", str(ENTITIES)) as server:
        tenant = Server(f"{server.url}/hr")
        tenant.configure(f"latency={LATENCY * 1000:.0f}ms")
        ours = project(bench, "entities", server.url, entities=["cust_Extra*"])

        def first_load() -> Usage:
            ours.forget()
            return measure(*ours.command, cwd=ours.folder)

        usage = bench.best(first_load)
    if [json.loads(line)["status"] for line in usage.stdout.splitlines()] != ["ok"] * ENTITIES:
        sys.exit("not every entity was synced")
    least = ENTITIES * LATENCY / REQUESTS
    name = f"{ENTITIES} entities at {LATENCY * 1000:.0f} ms, against one request each, {REQUESTS} at once"
    yield at_most(name, usage.wall / least, 1.25, note=f"{usage.wall:.2f} s")


def run(bench: Bench) -> Iterator[Figure]:
    yield from job_records(bench)
    yield from large_metadata(bench)
    yield from many_entities(bench)
