"""A quick wrong answer is worth nothing, so outputs are compared before figures are given."""

import sys
from collections.abc import Sequence

import polars as pl


def require_same(ours: pl.LazyFrame, theirs: pl.LazyFrame, key: Sequence[str]) -> None:
    """Ends the benchmark unless we hold the peer's rows, with its types. Precision may differ."""
    left, right = ours.sort(key).collect(), theirs.sort(key).collect()
    if left.height != right.height:
        sys.exit(f"the agent wrote {left.height} rows and its peer {right.height}")
    for name, kind in right.schema.items():
        if left[name].dtype.base_type() != kind.base_type():
            sys.exit(f"{name} is {left[name].dtype} for the agent and {kind} for its peer")
        if not left[name].cast(kind).equals(right[name]):
            sys.exit(f"{name} differs between the agent and its peer")
