"""Commands that should feel instant."""

import json
import sys
from collections.abc import Iterator

from harness.bench import Bench
from harness.figures import Figure, at_most
from harness.measure import best, measure

RUNS = 10


def run(bench: Bench) -> Iterator[Figure]:
    helping = best(measure(bench.agent, "--help") for _ in range(RUNS))
    yield at_most("`agent --help`", helping.wall * 1000, 20, "ms")

    folder = bench.scratch("example")
    measure(bench.agent, "init", folder)
    first, *later = (
        measure(bench.agent, "sync", "syncs/vbap.yaml", "--json", cwd=folder)
        for _ in range(1 + RUNS)
    )
    if any(json.loads(usage.stdout)["rows"] for usage in later):
        sys.exit("a sync with nothing new wrote rows")
    yield Figure("The example's first sync, with making the sandbox", str(first))
    yield at_most("… again, with nothing new", best(later).wall * 1000, 150, "ms")
