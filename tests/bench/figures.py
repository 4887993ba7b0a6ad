"""What a part of the benchmark has found, and how that reads as Markdown."""

import statistics
from dataclasses import dataclass, field


@dataclass
class Figure:
    label: str
    unit: str
    rounds: list[float]
    note: str = ""

    @property
    def median(self):
        return statistics.median(self.rounds)


@dataclass
class Target:
    label: str
    value: float
    unit: str
    least: float | None = None
    most: float | None = None
    rounds: list[float] = field(default_factory=list)

    @classmethod
    def of_rounds(cls, label, figure, other, scale, unit, **bounds):
        """A machine's speed drifts, so each round is held against the other's in the same turn."""
        ratios = [scale * a / b for a, b in zip(figure.rounds, other.rounds, strict=True)]
        return cls(label, statistics.median(ratios), unit, rounds=ratios, **bounds)

    @property
    def is_met(self):
        is_low = self.least is not None and self.value < self.least
        return not is_low and (self.most is None or self.value <= self.most)

    @property
    def measured(self):
        """A near miss gets the digits that show it."""
        return (number(self.value) if self.is_met else f"{self.value:,.6g}") + self.unit

    @property
    def wanted(self):
        if self.least is not None and self.most is not None:
            return f"{self.least:,g} to {self.most:,g}{self.unit}"
        if self.most is None:
            return f"at least {self.least:,g}{self.unit}"
        return f"at most {self.most:,g}{self.unit}"


@dataclass
class Table:
    title: str
    method: str
    figures: list[Figure]
    targets: list[Target] = field(default_factory=list)
    is_charted: bool = False

    @classmethod
    def from_json(cls, fields):
        figures = [Figure(**each) for each in fields["figures"]]
        targets = [Target(**each) for each in fields["targets"]]
        return cls(**{**fields, "figures": figures, "targets": targets})


def number(value):
    """Three digits, or all those before the point."""
    decimals = 0 if abs(value) >= 100 or value == 0 else 1 if abs(value) >= 10 else 2
    return f"{value:.3f}" if 0 < abs(value) < 0.1 else f"{value:,.{decimals}f}"


def grid(header, rows):
    """Leaves out the columns that are empty."""
    kept = [index for index in range(len(header)) if any(row[index] for row in rows)]
    every = [header, ["---"] * len(header), *rows]
    return "".join(f"| {' | '.join(row[index] for index in kept)} |\n" for row in every)


def spread(figure):
    if len(figure.rounds) == 1:
        return "one round"
    return f"{number(min(figure.rounds))} to {number(max(figure.rounds))}"


def targets_markdown(targets):
    rows = [
        [
            *(each.label, each.measured, spread(each) if each.rounds else ""),
            *(each.wanted, "yes" if each.is_met else "NO"),
        ]
        for each in targets
    ]
    return grid(["What", "Measured", "Range", "Target", "Met"], rows)


def table_markdown(table):
    rows = [
        [each.label, f"{number(each.median)} {each.unit}".strip(), spread(each), each.note]
        for each in table.figures
    ]
    figures = grid(["What", "Median", "Range", "Settings"], rows)
    return f"## {table.title}\n\n{table.method}\n\n{figures}"
