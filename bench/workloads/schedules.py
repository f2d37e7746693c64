"""What the server costs while nothing is due, and how quickly it lists its syncs."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any
from urllib.request import ProxyHandler, Request, build_opener

from harness.bench import Bench
from harness.figures import Figure, at_most
from harness.server import ADD_ON, serve

SYNCS = 500
RUNS_LISTED = 12
IDLE_SECONDS = 60
TOKEN = "the-token-of-this-benchmark"


def run(bench: Bench) -> Iterator[Figure]:
    with serve(bench.agent, bench.scratch("schedules-server")) as server:
        folder = bench.table_project(server.url + ADD_ON, "T001").folder
        write_syncs(folder / "syncs")
        command = [str(bench.agent), "serve", "--json", "--listen", "127.0.0.1:0"]
        with (
            (folder / "serve.log").open("w") as log,
            subprocess.Popen(
                command,
                cwd=folder,
                env={**os.environ, "AGENT_API_TOKEN": TOKEN},
                stdout=subprocess.PIPE,
                stderr=log,
            ) as daemon,
        ):
            try:
                line = daemon.stdout.readline() if daemon.stdout else b""
                yield from observe(bench, folder, daemon.pid, json.loads(line)["url"])
            finally:
                daemon.terminate()


def write_syncs(folder: Path) -> None:
    template = folder / "job.yaml"
    hour = (datetime.now(UTC).hour + 12) % 24
    for index in range(SYNCS):
        schedule = f"schedule: {index % 60} {hour} * * *\n"
        (folder / f"copy{index}.yaml").write_text(template.read_text() + schedule)
    template.unlink()


def observe(bench: Bench, folder: Path, pid: int, url: str) -> Iterator[Figure]:
    while (states := {sync["state"] for sync in syncs(url)[0]}) != {"ok"}:
        if states - {"ok", "running", "never_run"}:
            sys.exit(f"some syncs are {states}; see {folder / 'serve.log'}")
        time.sleep(1)

    before = cpu_seconds(pid)
    time.sleep(IDLE_SECONDS)
    share = (cpu_seconds(pid) - before) / IDLE_SECONDS
    yield Figure(f"CPU, over {IDLE_SECONDS} s", f"{share:.2%} of a core", "< 1%", share < 0.01)
    yield at_most("Memory", resident_mebibytes(pid), 60, "MiB")

    for _ in range(RUNS_LISTED - 1):
        subprocess.run([bench.agent, "sync", "syncs"], cwd=folder, capture_output=True, check=True)
    listed, seconds = min((syncs(url) for _ in range(10)), key=lambda timed: timed[1])
    if sum(len(sync["runs"]) for sync in listed) != SYNCS * RUNS_LISTED:
        sys.exit("the list lacks runs, or a schedule fell due")
    yield Figure("`GET /api/syncs`", f"{seconds * 1000:.0f} ms")


def syncs(url: str) -> tuple[list[dict[str, Any]], float]:
    """The API's list, and the seconds that it took to arrive."""
    request = Request(f"{url}/api/syncs", headers={"Authorization": f"Bearer {TOKEN}"})
    opener = build_opener(ProxyHandler({}))
    started = time.perf_counter()
    with opener.open(request) as reply:
        body = reply.read()
    seconds = time.perf_counter() - started
    return json.loads(body), seconds


def cpu_seconds(pid: int) -> float:
    user, system = Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def resident_mebibytes(pid: int) -> float:
    pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
    return pages * os.sysconf("SC_PAGE_SIZE") / 2**20
