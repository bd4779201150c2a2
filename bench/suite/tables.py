"""Figures, their goals, and the Markdown that shows them."""

from __future__ import annotations

import statistics
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

Unit = Callable[[float], str]


def number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 or value == int(value) else f"{value:.3g}"


def per_second(value: float) -> str:
    return f"{value:,.0f}/s"


def milliseconds(value: float) -> str:
    return f"{number(value)} ms"


def seconds(value: float) -> str:
    return f"{number(value)} s"


def megabytes(value: float) -> str:
    return f"{number(value / 1e6)} MB"


def percent(value: float) -> str:
    return f"{value:.0%}"


def times(value: float) -> str:
    return f"{number(value)}x"


@dataclass(frozen=True)
class Figure:
    """One cell. Figures with the same label make a row."""

    label: str
    value: float
    unit: Unit = number
    at_least: float | None = None
    at_most: float | None = None
    spread: tuple[float, float] | None = None

    def goal(self) -> str:
        if self.at_least is not None:
            return f"≥ {self.unit(self.at_least)}"
        return "" if self.at_most is None else f"≤ {self.unit(self.at_most)}"

    def cell(self) -> str:
        text = self.unit(self.value)
        if self.spread:
            text += " ({} to {})".format(*(self.unit(end).split("/")[0] for end in self.spread))
        too_low = self.at_least is not None and self.value < self.at_least
        too_high = self.at_most is not None and self.value > self.at_most
        return f"**{text}, missed**" if too_low or too_high else text


def median_and_range(label: str, values: Sequence[float], unit: Unit) -> Figure:
    return Figure(label, statistics.median(values), unit, spread=(min(values), max(values)))


def _goals(row: Mapping[str, Figure]) -> str:
    columns_of: dict[str, list[str]] = {}
    for column, figure in row.items():
        columns_of.setdefault(figure.goal(), []).append(column)
    if len(columns_of) == 1:
        return next(iter(columns_of))
    return "; ".join(f"{', '.join(names)} {goal}" for goal, names in columns_of.items() if goal)


def print_table(title: str, columns: Mapping[str, Sequence[Figure]]) -> None:
    rows: dict[str, dict[str, Figure]] = {}
    for column, figures in columns.items():
        for figure in figures:
            rows.setdefault(figure.label, {})[column] = figure
    lines = [["", *columns, "goal"], ["---", *["--:"] * len(columns), "---"]]
    for label, row in rows.items():
        cells = [row[column].cell() if column in row else "" for column in columns]
        lines.append([label, *cells, _goals(row)])
    if not any(line[-1] for line in lines[2:]):
        lines = [line[:-1] for line in lines]
    print(f"\n### {title}\n", *(f"| {' | '.join(line)} |" for line in lines), sep="\n", flush=True)
