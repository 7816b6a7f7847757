"""The model card: what a network expects, how it scores on noise, and how it was made.

It is stored as JSON in the ONNX file's metadata, so a model is one file.
"""

import functools
import math
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from specsense_blocks.detectors.network import Device, Network, load_network
from specsense_blocks.errors import InputError
from specsense_blocks.settings import Settings

FORMAT = 1
METADATA_KEY = "specsense.card"

Features = Literal["iq", "iq-unit", "energy-zhang", "cyclic", "signature"]
Added = Literal["ed", "cp", "cm"]


class Contract(Settings, frozen=True):
    """The input that a network was trained on. docs/models.md describes each kind of features."""

    features: Features = "iq"
    window: Annotated[int, Meta(ge=8, le=1 << 16)] = 144
    margin: Annotated[int, Meta(ge=0, le=1 << 16)] = 0
    added: tuple[Added, ...] = ()
    ofdm: tuple[Annotated[int, Meta(ge=4, le=1 << 16)], Annotated[int, Meta(ge=1, le=1 << 16)]] | None = None
    rate_hz: Annotated[float, Meta(gt=0)] | None = None  # None takes samples at whatever rate they come
    profile: str | None = None  # the family whose numerologies a signature model listens for
    bands: Literal[32, 64, 128] = 64
    # A bank has one output for each SNR, and the window's own power picks among them.
    bank_snr_db: tuple[float, ...] = ()

    def __post_init__(self) -> None:
        if (set(self.added) - {"ed"} or self.features == "cyclic") and self.ofdm is None:
            raise ValueError("these features need `ofdm`, the FFT and prefix lengths")
        if self.features == "energy-zhang" and self.margin < self.window:
            raise ValueError("energy-zhang reads the previous window, so `margin` must be at least `window`")
        if self.features == "signature" and self.profile is None:
            raise ValueError("signature features need a `profile`")


class Null(msgspec.Struct, frozen=True):
    """The score on unit white noise. Evidence is -ln p of one window's score."""

    scores: list[float]
    log_p: list[float]
    slope: Annotated[float, Meta(gt=0)]  # of the exponential tail that continues the table
    trials: Annotated[int, Meta(gt=0)]
    mean_evidence: Annotated[float, Meta(gt=0)]
    neighbour_correlation: Annotated[float, Meta(gt=-0.5, le=1)]
    level_dof: Annotated[float, Meta(ge=0)]  # of one window

    def __post_init__(self) -> None:
        if not 2 <= len(self.scores) == len(self.log_p) or self.scores != sorted(self.scores):
            raise ValueError("the score table is damaged")


class Card(msgspec.Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    name: str
    description: str
    contract: Contract
    null: Null
    shorter_nulls: tuple[Null, ...] = ()  # of a signature model, for intervals that lack 1, 2, ... of its cues
    seed: int
    recipe: dict[str, Any]
    results: dict[str, float]


def describe_card(card: Card) -> str:
    """The card as Markdown, without the score table."""
    contract, null = msgspec.to_builtins(card.contract), card.null
    pfa, pd = card.results.get("pfa"), card.results.get("pd")
    facts = {
        "Input": ", ".join(
            f"{key} {value}" for key, value in contract.items() if value and (key != "bands" or contract["profile"])
        ),
        "Noise-only scores": f"{null.trials:,} trials; p-values below {math.exp(null.log_p[-1]):.1e} are extrapolated",
        "At a requested Pfa of 0.01": f"{pfa} false alarms; {pd} of new examples found",
        "Largest difference from Keras": f"{card.results.get('export_error')} standard deviations of the score",
        "Seed": card.seed,
        "Format": card.format,
    }
    rows = "".join(f"| {key} | {value} |\n" for key, value in facts.items())
    recipe = "".join(
        f"{key}: {msgspec.json.encode(card.recipe.get(key)).decode()}\n"
        for key in ("network", "training", "data", "recordings")
    )
    return f"# {card.name}\n\n{card.description}.\n\n| | |\n|---|---|\n{rows}\n## Recipe\n\n```\n{recipe}```\n"


def load_model(path: Path, device: Device = "cpu") -> tuple[Network, Card]:
    """A detector's."""
    network = load_network(path, device)
    return network, _card_of(network)


@functools.lru_cache(maxsize=32)
def _card_of(network: Network) -> Card:
    metadata, origin = network.metadata, network.origin
    if METADATA_KEY not in metadata:
        raise InputError(f"{origin} has no model card: make the model with `specsense train`")
    try:
        fields = msgspec.json.decode(metadata[METADATA_KEY], type=dict)
        if fields.get("format") != FORMAT:
            raise InputError(f"{origin} is in model format {fields.get('format')}: upgrade specsense")
        return msgspec.convert(fields, Card)
    except msgspec.DecodeError as error:
        raise InputError(f"{origin} has a broken model card ({error}): train the model again") from None
