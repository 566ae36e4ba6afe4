"""Prints figures beside their targets, as Markdown."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Figure:
    value: float
    format: str  # For str.format.
    most: float | None = None  # The target.

    @property
    def is_missed(self) -> bool:
        return self.most is not None and self.value > self.most

    def __str__(self) -> str:
        text = self.format.format(self.value)
        if self.most is None:
            return text
        return (
            f"{text} (≤ {self.format.format(self.most)}: {'MISSED' if self.is_missed else 'met'})"
        )


def seconds(value: float, most: float | None = None) -> Figure:
    return Figure(value, "{:.2f} s", most)


def count(value: float, most: float | None = None) -> Figure:
    return Figure(value, "{:,.0f}", most)


def megabytes(value: float, most: float | None = None) -> Figure:
    return Figure(value / 1e6, "{:.2f}", None if most is None else most / 1e6)


def share(value: float, most: float | None = None) -> Figure:
    return Figure(value, "{:.2%}", most)


class Report:
    def __init__(self) -> None:
        self._title = self._head = ""
        self.targets = 0
        self.misses: list[str] = []

    def begin(self, title: str, columns: Sequence[str]) -> None:
        """A table that gets no row is not printed."""
        self._title = title
        self._head = f"\n## {title}\n\n| work | {' | '.join(columns)} |\n"
        self._head += "|---" * (len(columns) + 1) + "|\n"

    def row(self, name: str, *cells: Figure | str) -> None:
        print(f"{self._head}| {name} | {' | '.join(map(str, cells))} |", flush=True)
        self._head = ""
        figures = [cell for cell in cells if isinstance(cell, Figure) and cell.most is not None]
        self.targets += len(figures)
        self.misses += [f"{self._title}: {name}: {each}" for each in figures if each.is_missed]

    def finish(self) -> None:
        print(f"\n{self.targets - len(self.misses)} of {self.targets} targets met")
        for miss in self.misses:
            print(f"- {miss}")
