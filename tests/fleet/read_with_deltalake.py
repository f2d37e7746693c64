"""Usage: read_with_deltalake.py AGENT. Checks that another Delta reader sees what the agent put on S3."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from deltalake import DeltaTable

agent = Path(sys.argv[1]).resolve()
options = {
    "AWS_ENDPOINT_URL": os.environ["TEST_S3_ENDPOINT"],
    "AWS_ALLOW_HTTP": "true",
    "AWS_REGION": "us-east-1",
    "AWS_ACCESS_KEY_ID": "test",
    "AWS_SECRET_ACCESS_KEY": "test",
}

with tempfile.TemporaryDirectory() as project:

    def run(*args):
        done = subprocess.run([agent, *args], cwd=project, env=options | {"HOME": project}, check=True, stdout=subprocess.PIPE)
        return done.stdout

    run("init")
    root = f"s3://lake/{Path(project).name}"
    Path(project, "agent.yaml").write_text(f"datasetRoot: {root}\n")
    run("sync", "vbap")
    for _ in range(11):
        run("sandbox", "change", "VBAP")
        result = json.loads(run("sync", "vbap", "--json"))
    run("verify", "vbap")
    table = DeltaTable(f"{root}/vbap", storage_options=options)
    keys = table.to_pyarrow_table(columns=["VBELN", "POSNR"])
    assert table.version() == result["version"] >= 11
    assert keys.num_rows == keys.group_by(["VBELN", "POSNR"]).aggregate([]).num_rows == result["total_rows"]
    print(f"deltalake reads {keys.num_rows} rows at version {table.version()}")
