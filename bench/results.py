"""What a run measured, as it is kept in JSON."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path


@dataclass
class Speed:
    workload: str
    seconds: dict[str, float]  # The medians: safecuda's under OURS, and each peer's under its name.
    spread: float  # Between the quartiles of safecuda's rounds, as a share of their median.
    work: float  # In `unit` times seconds.
    unit: str
    ceiling: float | None  # In `unit`.
    floor: float | None
    machine: str
    note: str = ""
    mean: str = ""  # Rows that have one name here hold their geometric mean to the floor, not each ratio.
    mean_floor: float | None = None  # Or else the mean has this floor, and each row keeps its own.

    @property
    def peer(self) -> str:
        return min((name for name in self.seconds if name != OURS), key=self.seconds.__getitem__)

    @property
    def ratio(self) -> float:
        return self.seconds[self.peer] / self.seconds[OURS]

    def rate(self, name: str) -> float:
        return self.work / self.seconds[name]


@dataclass
class Cost:
    """Something of which less is better, beside what it is held against."""

    name: str
    ours: float
    other_name: str
    other: float
    unit: str
    limit: float  # On `ours`.
    machine: str


OURS = "safecuda"


@dataclass
class Results:
    speeds: list[Speed] = field(default_factory=list)
    costs: list[Cost] = field(default_factory=list)

    @staticmethod
    def read(path: Path) -> "Results":
        data = json.loads(path.read_text())
        return Results([Speed(**row) for row in data["speeds"]], [Cost(**row) for row in data["costs"]])

    def write(self, path: Path) -> None:
        path.write_text(json.dumps(asdict(self), indent=1) + "\n")

    def updated(self, newer: "Results") -> "Results":
        speeds = {row.workload: row for row in self.speeds + newer.speeds}
        costs = {row.name: row for row in self.costs + newer.costs}
        return Results(list(speeds.values()), list(costs.values()))
