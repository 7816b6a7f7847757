"""A recipe: everything that decides a model, as data."""

from pathlib import Path
from typing import Annotated, Any, Literal

from msgspec import Meta

from specsense_blocks.detectors.card import Contract
from specsense_blocks.errors import InputError, unknown_name
from specsense_blocks.settings import Settings, load, read_toml
from specsense_training.examples import Data

_PACKAGE = Path(__file__).parent
# A wheel carries the data folders inside the package; a checkout keeps them beside it.
DATA = _PACKAGE if (_PACKAGE / "recipes").is_dir() else _PACKAGE.parent

Count = Annotated[int, Meta(ge=1, le=10**10)]
Units = tuple[Annotated[int, Meta(ge=1, le=8192)], ...]


class Layout(Settings, frozen=True):
    hidden: Annotated[Units, Meta(min_length=1, max_length=16)] = (100, 50)
    activation: Literal["sigmoid", "relu"] = "sigmoid"
    # A fixed first step: append the FFT (SAE-TF), or the MLP paper's low-pass filter. Export folds it away.
    front: Literal["none", "fft", "low-pass"] = "none"
    convolution_filters: Annotated[int, Meta(ge=0, le=256)] = 0  # 4x4 kernels over cyclic features


class Schedule(Settings, frozen=True):
    examples: Count = 1_000_000  # at most; every one is fresh
    distinct_examples: Annotated[int, Meta(ge=0, le=10**6)] = 0  # above 0, a fixed set is used over and over
    pretrain_examples: Annotated[int, Meta(ge=0)] = 0  # for each hidden layer, as a tied autoencoder
    batch: Annotated[int, Meta(ge=2, le=1 << 16)] = 500
    learning_rate: Annotated[float, Meta(gt=0, le=1)] = 1e-3  # Adam's first; it decays along a cosine
    weight_decay: Annotated[float, Meta(ge=0, le=100)] = 0.0
    rounds: Annotated[int, Meta(ge=1, le=10_000)] = 20  # each ends with validation and a checkpoint
    patience: Count = 8  # rounds without a better validation loss before stopping
    validation_examples: Annotated[int, Meta(ge=2, le=10**6)] = 20_000
    calibration_windows: Annotated[int, Meta(ge=5000, le=10**8)] = 1_000_000
    # Afterwards keep only the most useful hidden units, in two steps, and train them on this many more.
    prune_to: Units = ()
    prune_examples: Count = 1_000_000


class Recordings(Settings, frozen=True):
    """The user's own signals; docs/training.md says how they are labelled and split."""

    files: Annotated[tuple[str, ...], Meta(min_length=1)]
    noise: str | None = None
    snr_db: tuple[float, float] = (-15.0, 10.0)
    until: Annotated[float, Meta(gt=0, le=1)] = 1.0  # the share of each file that may be used
    rate_hz: float | None = None
    format: str | None = None


class Recipe(Settings, frozen=True):
    name: Annotated[str, Meta(pattern=r"^[\w][\w.+-]*$")]
    description: str = ""
    seed: Annotated[int, Meta(ge=0)] = 0
    input: Contract = Contract()
    network: Layout = Layout()
    training: Schedule = Schedule()
    data: Data = Data()
    recordings: Recordings | None = None

    def __post_init__(self) -> None:
        if bool(self.data.sources) == bool(self.recordings):
            raise InputError("give either [[data.sources]] or [recordings]")
        if self.network.front != "none" and not self.input.features.startswith("iq"):
            raise InputError("`network.front` works on samples: set `input.features` to iq or iq-unit")
        if self.network.front == "low-pass" and (self.input.added or not self.input.margin):
            raise InputError("the low-pass filter needs `input.margin`, half its length, and no added features")
        if self.network.convolution_filters and self.input.features != "cyclic":
            raise InputError("a convolution needs `input.features` to be cyclic")
        if self.network.convolution_filters and self.training.pretrain_examples:
            raise InputError("a convolution cannot be pre-trained: set `training.pretrain_examples` to 0")
        pruned, hidden = self.training.prune_to, self.network.hidden
        if pruned and (len(pruned) != len(hidden) or any(map(int.__gt__, pruned, hidden))):
            raise InputError("`training.prune_to` needs a size for each hidden layer, none larger than it")


def shipped(folder: str) -> dict[str, Path]:
    return {path.stem: path for path in sorted((DATA / folder).glob("*.toml"))}


def merged(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    """`base` with `changes` laid over it, table by table."""
    both = {k: merged(base[k], v) for k, v in changes.items() if type(v) is dict is type(base.get(k))}
    return base | changes | both


def recipe_table(name: str, depth: int = 0) -> dict[str, Any]:
    """The table of a shipped recipe or a TOML file, laid over the one that it `extends`."""
    recipes = shipped("recipes")
    if not name.endswith(".toml") and name not in recipes:
        raise unknown_name("recipe", name, recipes)
    path = recipes.get(name, Path(name))
    table = {"name": path.stem} | read_toml(path)
    if depth > 8:
        raise InputError(f"{path}: recipes extend each other in a circle")
    parent = str(table.pop("extends", ""))
    if parent.endswith(".toml"):
        parent = str(path.parent / parent)
    return merged(recipe_table(parent, depth + 1), table) if parent else table


def load_recipe(name: str, changes: dict[str, Any] | None = None) -> Recipe:
    return load(Recipe, merged(recipe_table(name), changes or {}), f"recipe {name}")
