"""Turns timings into the tables of docs/benchmarks.md."""

import re
import statistics
from dataclasses import dataclass
from pathlib import Path

PAGE = Path(__file__).parents[1] / "docs" / "benchmarks.md"


@dataclass(frozen=True)
class Cell:
    """One race. `seconds` is a call's time by contender, with Weald's under "Weald"."""

    case: str
    rows: int
    seconds: dict[str, float]
    target: float = 2

    @property
    def peer(self) -> str:
        return min((name for name in self.seconds if name != "Weald"), key=self.seconds.get)

    @property
    def ratio(self) -> float:
        return self.seconds[self.peer] / self.seconds["Weald"]

    def micros(self, name: str) -> str:
        return figure(self.seconds[name] / self.rows * 1e6)

    def __str__(self) -> str:
        times = ", ".join(f"{name} {self.micros(name)}" for name in self.seconds)
        return f"{self.case}, {self.rows:,} rows: {self.ratio:.1f}x ({times} µs a row)"


def figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def table(header: list[str], rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


def ratio_table(cells: list[Cell], mean_target: float = 0) -> str:
    """A row for each case and a column for each batch size, and the geometric mean below."""
    sizes = sorted({cell.rows for cell in cells})
    text = {(cell.case, cell.rows): _describe(cell) for cell in cells}
    rows = [
        [case, *(text.get((case, size), "") for size in sizes)]
        for case in dict.fromkeys(cell.case for cell in cells)
    ]
    header = ["", *(f"{size:,} row{'s' * (size > 1)}" for size in sizes)]
    mean = statistics.geometric_mean(cell.ratio for cell in cells)
    verdict = against(f"**{mean:.1f}x**", mean >= mean_target, f"{mean_target:g}x")
    return f"{table(header, rows)}\n\nGeometric mean: {verdict}."


def against(measured: str, met: bool, target: str) -> str:
    return measured if met else f"{measured}, a **miss** of {target}"


def _describe(cell: Cell) -> str:
    ratio = against(f"**{cell.ratio:.1f}x**", cell.ratio >= cell.target, f"{cell.target:g}x")
    times = f"{cell.micros('Weald')} vs {cell.peer} {cell.micros(cell.peer)}"
    return f"{ratio}<br>{times}"


def write_section(name: str, text: str) -> None:
    """Replace what stands between <!-- name --> and <!-- end --> on the page."""
    pattern = re.compile(rf"(<!-- {name} -->\n).*?(<!-- end -->)", re.DOTALL)
    page, found = pattern.subn(lambda match: f"{match[1]}{text}\n{match[2]}", PAGE.read_text())
    if not found:
        raise LookupError(f"{PAGE} has no section marked {name}")
    PAGE.write_text(page)
