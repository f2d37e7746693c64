"""One Dagster asset for each sync of the project in AGENT_PROJECT."""

import json
import os
import subprocess
from collections.abc import Iterator
from pathlib import Path

import dagster as dg

PROJECT = Path(os.environ["AGENT_PROJECT"])


def asset_for(sync: Path) -> dg.AssetsDefinition:
    def run() -> Iterator[dg.Output[None]]:
        done = subprocess.run(["agent", "sync", sync, "--json"], stdout=subprocess.PIPE, check=False)
        datasets = [json.loads(line) for line in done.stdout.splitlines()]
        if done.returncode:
            errors = "; ".join(line["error"] for line in datasets if line["status"] == "failed")
            # Another try mends neither the configuration (2) nor a refused logon (3).
            raise dg.Failure(errors, allow_retries=done.returncode == 1)
        yield dg.Output(None, metadata={"rows": sum(line["rows"] for line in datasets)})

    return dg.asset(name=sync.stem.replace("-", "_"), group_name="sap")(run)


assets = [asset_for(sync) for sync in sorted(PROJECT.glob("syncs/*.yaml"))]
defs = dg.Definitions(assets=assets)
