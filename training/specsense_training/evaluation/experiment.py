"""An experiment is a grid: panels by curves by points. Each lays its changes over a base case."""

from pathlib import Path
from typing import Annotated, Any, Literal

from msgspec import Meta

from specsense_blocks.errors import unknown_name
from specsense_blocks.settings import Settings, load, read_toml
from specsense_blocks.simulation.faults import Faults
from specsense_blocks.simulation.propagation import Propagation, Signal
from specsense_training.examples import Data, Source
from specsense_training.recipe import merged, shipped

Table = dict[str, Any]


class Recorded(Settings, frozen=True):
    """A signal from a file, played in a loop. `{recordings}` stands for $SPECSENSE_RECORDINGS."""

    file: str
    format: str | None = None


class Stimulus(Settings, frozen=True):
    """The examples of one cell. Curves with the same stimulus hear the same examples."""

    signal: Signal | None = None
    recording: Recorded | None = None
    propagation: Propagation = Propagation()
    align: int = 1
    snr_db: float = 0.0
    noise_uncertainty_db: float = 0.0
    neighbour: Literal["none", "together", "independent", "mixed"] = "none"
    transitions: bool = False
    faults: Faults = Faults()
    interval: Annotated[int, Meta(ge=8, le=1 << 24)] = 144
    margin: Annotated[int, Meta(ge=0, le=1 << 16)] = 0
    rate_hz: float = 1e6
    trials: Annotated[int, Meta(ge=10, le=10**8)] = 10_000

    @property
    def data(self) -> Data:
        sources = (
            (Source(signal=self.signal, propagation=self.propagation, rate_hz=self.rate_hz, align=self.align),)
            if self.signal
            else ()
        )
        return Data(
            sources=sources,
            snr_db=(self.snr_db, self.snr_db),
            noise_uncertainty_db=self.noise_uncertainty_db,
            neighbour=self.neighbour,
            transitions=self.transitions,
        )


class Case(Settings, frozen=True):
    label: str = ""
    title: str = ""
    x: float = 0.0
    stimulus: Stimulus = Stimulus()
    detector: str | None = None
    profile: str | None = None
    ofdm: tuple[int, int] | None = None
    recipe: str | None = None  # trained on first use, in place of `detector`
    model: Table = {}  # noqa: RUF012 - changes to the recipe; msgspec copies it
    matched: bool = True  # train on this cell's own signal, channel and SNR
    # "measured" sets the threshold on idle trials, as the papers do. The others go through the whole sensor.
    threshold: Literal["measured", "reference", "tracked"] = "measured"
    bound: Literal["matched-filter", "quadratic"] | None = None
    paper: tuple[tuple[float, float], ...] = ()  # (x, value) as the paper prints them


class Experiment(Settings, frozen=True):
    name: str
    title: str
    measure: Literal["miss", "detection", "microseconds", "features"] = "miss"
    pfa: Annotated[float, Meta(gt=0, lt=1)] = 0.05
    x_label: str = "SNR (dB)"
    x_key: str = "stimulus.snr_db"  # what a plain number in `points` sets
    target: float | None = None  # a detection rate: report the x that reaches it, and stop once two curves do
    base: Table = {}  # noqa: RUF012
    panels: tuple[Table, ...] = ({},)  # a panel may have `points` of its own
    curves: tuple[Table, ...] = ()
    points: tuple[float | Table, ...] = (0.0,)
    quick: Table = {}  # noqa: RUF012 - laid over every case at the quick size

    def cases(self, panel: Table, quick: bool) -> list[list[Case]]:
        """For each point, its curves. The quick size keeps the last point alone."""
        panel = dict(panel)
        points, paper = panel.pop("points", self.points), panel.pop("paper", {})
        grid = []
        for point in points[-1:] if quick else points:
            changes: Any = point
            if not isinstance(point, dict):
                for key in reversed(self.x_key.split(".")):
                    changes = {key: changes}
                changes["x"] = point
            cell = merged(self.base, panel)
            tables = (
                merged(merged(cell, curve), changes) | {"paper": paper.get(curve.get("label"), [])}
                for curve in self.curves
            )
            grid.append([load(Case, merged(table, self.quick if quick else {}), self.name) for table in tables])
        return grid


def _table(name: str, folder: Path | None = None) -> Table:
    known = shipped("experiments")
    if not name.endswith(".toml") and name not in known:
        raise unknown_name("experiment", name, known)
    path = known.get(name) or (folder or Path()) / name
    table = {"name": path.stem} | read_toml(path)
    parent = table.pop("extends", None)
    return merged(_table(parent, path.parent), table) if parent and parent not in (name, path.name) else table


def load_experiment(name: str) -> Experiment:
    return load(Experiment, _table(name), f"experiment {name}")
