"""Figures, their targets, and their place in the docs."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Figure:
    name: str
    measured: str
    target: str = ""
    met: bool = True

    def cells(self) -> list[str]:
        verdict = ("yes" if self.met else "**no**") if self.target else ""
        return [self.name, self.measured, self.target, verdict]


def at_most(name: str, value: float, limit: float, unit: str = "×", note: str = "") -> Figure:
    return Figure(name, shown(value, unit, note), f"≤ {shown(limit, unit)}", value <= limit)


def at_least(name: str, value: float, limit: float, unit: str = "×", note: str = "") -> Figure:
    return Figure(name, shown(value, unit, note), f"≥ {shown(limit, unit)}", value >= limit)


def shown(value: float, unit: str, note: str = "") -> str:
    amount = f"{value:.2f}×" if unit == "×" else f"{value:,.0f} {unit}"
    return f"{amount} ({note})" if note else amount


def table(figures: Sequence[Figure]) -> str:
    rows = [["", "Measured", "Target", "Met"], ["---"] * 4, *(each.cells() for each in figures)]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def write_section(page: Path, name: str, text: str) -> None:
    """Replaces what stands between a workload's markers, or adds a section for a new workload."""
    opening, closing = f"<!-- {name} -->", f"<!-- /{name} -->"
    block = f"{opening}\n{text}\n{closing}"
    old = page.read_text(encoding="utf-8")
    new, found = re.subn(f"{opening}.*{closing}", lambda _: block, old, flags=re.DOTALL)
    page.write_text(new if found else f"{old}\n## {name}\n\n{block}\n", encoding="utf-8")
