"""Tables unlike the one that the agent was tuned on, a thousand tiny syncs, and every command."""

import json
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from harness.bench import Bench, Project
from harness.figures import Figure
from harness.measure import measure
from harness.server import ADD_ON, Server, serve


@dataclass(frozen=True)
class Shape:
    table: str
    rows: int
    # Each column's type, and its value as SQL of the row's number `n`.
    columns: list[tuple[str, str]]
    key: str = "printf('%012d', n)"


CODE = ("CHAR 10", "printf('C%05d', n * {seed} % 977)")
AMOUNT = ("DEC 13,2", "(n * {seed} % 99991) || '.25'")
JAPANESE = ("CHAR 40 lower", "'東京都千代田区の得意先' || (n * {seed} % 9973) || '号棟ご担当者様'")
LONG = ("STRG", "replace(hex(zeroblob(150)), '00', 'line ' || (n * {seed} % 9973) || '; ')")
HOT_KEY = "CASE WHEN n % 20 THEN printf('HOT000%06d', n) ELSE printf('%06dCOLD00', n) END"
SHAPES = {
    "3 columns": Shape("ZNARROW", 500_000, [AMOUNT]),
    "500 columns": Shape("ZWIDE", 10_000, [CODE, AMOUNT] * 249),
    "Mostly Japanese text": Shape("ZKANJI", 100_000, [JAPANESE] * 10),
    "Strings of 1,600 characters": Shape("ZLONG", 30_000, [CODE, LONG]),
    "95% of keys under one prefix": Shape("ZHOT", 200_000, [CODE, AMOUNT] * 10, HOT_KEY),
}
TINY_SYNCS = 1000
COMMANDS = ["check --offline", "check", "plan", "preview", "show", "status", "review", "verify"]


def run(bench: Bench) -> Iterator[Figure]:
    with serve(bench.agent, bench.scratch("shapes")) as server:
        for name, shape in SHAPES.items():
            rows = bench.rows(shape.rows)
            fill(server, shape, rows)
            project = bench.table_project(server.url + ADD_ON, shape.table, transactionType="MERGE")
            server.reset_counters()
            usage = bench.best(partial(project.first_load, rows))
            megabytes = server.control("GET", "counters")["bytes"] / bench.runs / 1e6
            yield Figure(
                f"{name}, {rows:,} rows", f"{usage}; {megabytes / usage.cpu:.0f} MB a CPU s"
            )
        for command in COMMANDS:
            arguments = [str(bench.agent), *command.split(), "syncs/job.yaml"]
            usage = bench.best(partial(measure, *arguments, cwd=project.folder))
            yield Figure(f"… `agent {command}` on that", str(usage))
        yield from tiny_syncs(bench, bench.table_project(server.url + ADD_ON, "T001"))


def fill(server: Server, shape: Shape, rows: int) -> None:
    fields = [f"F{place} {kind}" for place, (kind, _) in enumerate(shape.columns)]
    server.define("\n".join([f"table {shape.table}", "*MANDT CLNT", "*ID CHAR 12", *fields]))
    names = ", ".join(field.split()[0] for field in fields)
    values = ", ".join(
        sql.format(seed=7919 + 2 * place) for place, (_, sql) in enumerate(shape.columns)
    )
    server.sql(
        f"WITH RECURSIVE numbers (n) AS (VALUES (1) UNION ALL SELECT n + 1 FROM numbers WHERE n < {rows}) "
        f"INSERT INTO {shape.table} (MANDT, ID, {names}) SELECT '100', {shape.key}, {values} FROM numbers"
    )


def tiny_syncs(bench: Bench, project: Project) -> Iterator[Figure]:
    count = bench.rows(TINY_SYNCS)
    text = (project.folder / "syncs/job.yaml").read_text()
    for number in range(1, count):
        (project.folder / f"syncs/job{number}.yaml").write_text(text)
    for name in ("first load", "again"):
        usage = measure(bench.agent, "sync", "syncs", "--json", cwd=project.folder)
        if [json.loads(line)["status"] for line in usage.stdout.splitlines()] != ["ok"] * count:
            sys.exit(f"{project.folder}: not every sync succeeded")
        yield Figure(f"{count:,} tiny syncs, {name}", str(usage))
    yield Figure("… `agent status`", str(measure(bench.agent, "status", cwd=project.folder)))
