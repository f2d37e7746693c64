"""`agent serve` in a process of its own."""

import json
import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

TOKEN = "the-token-of-this-benchmark"


@dataclass(frozen=True)
class Daemon:
    pid: int
    url: str

    def cpu_seconds(self) -> float:
        user, system = Path(f"/proc/{self.pid}/stat").read_text().rsplit(")", 1)[1].split()[11:13]
        return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")

    def resident_mebibytes(self) -> float:
        pages = int(Path(f"/proc/{self.pid}/statm").read_text().split()[1])
        return pages * os.sysconf("SC_PAGE_SIZE") / 2**20


@contextmanager
def run_daemon(agent: Path, folder: Path) -> Iterator[Daemon]:
    with (
        (folder / "serve.log").open("w") as log,
        subprocess.Popen(
            [str(agent), "serve", "--json", "--listen", "127.0.0.1:0"],
            cwd=folder,
            env={**os.environ, "AGENT_API_TOKEN": TOKEN},
            stdout=subprocess.PIPE,
            stderr=log,
        ) as process,
    ):
        try:
            line = process.stdout.readline() if process.stdout else b""
            yield Daemon(process.pid, json.loads(line)["url"])
        finally:
            process.terminate()
