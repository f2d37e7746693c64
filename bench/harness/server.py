"""The sandbox in a process of its own, so that its work is not counted as the agent's."""

import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener

import orjson

ADD_ON = "/sap/palantir"
SOAP = "/sap/bc/soap/rfc"


@dataclass(frozen=True)
class Server:
    url: str

    def control(self, method: str, path: str, body: str | bytes = b"") -> Any:
        data = body.encode() if isinstance(body, str) else body
        request = Request(f"{self.url}/sandbox/{path}", data, method=method)
        try:
            with build_opener(ProxyHandler({})).open(request) as reply:
                return orjson.loads(reply.read())
        except HTTPError as error:
            sys.exit(f"{method} {path}: {error.read().decode()}")

    def configure(self, settings: str) -> None:
        self.control("POST", "settings", settings)

    def sql(self, statements: str) -> list[dict[str, Any]]:
        return list(self.control("POST", "sql", statements)["rows"])

    def define(self, definitions: str) -> None:
        self.control("POST", "tables", definitions)

    def served(self, table: str) -> dict[str, int]:
        """The table's calls, rows and cells since the last `reset_counters`."""
        tables = self.control("GET", "counters")["tables"]
        return dict(tables.get(table, {"calls": 0, "rows": 0, "cells": 0}))

    def reset_counters(self) -> None:
        self.control("DELETE", "counters")


@contextmanager
def serve(agent: Path, folder: Path, *settings: str) -> Iterator[Server]:
    (folder / "sources").mkdir(parents=True, exist_ok=True)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        host, port = probe.getsockname()
    command = [str(agent), "sandbox", "--listen", f"{host}:{port}", "--rows", "100", *settings]
    with (
        (folder / "server.log").open("w") as log,
        subprocess.Popen(command, cwd=folder, stdout=log, stderr=log) as process,
    ):
        try:
            while not listens(host, port):
                if process.poll() is not None:
                    sys.exit(f"the sandbox did not start; see {log.name}")
                time.sleep(0.02)
            yield Server(f"http://{host}:{port}")
        finally:
            process.terminate()


def listens(host: str, port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((host, port)) == 0
