"""A network that names signals. Its card is JSON in the ONNX file's metadata, so a model is one file."""

from pathlib import Path
from typing import Annotated

import msgspec
import numpy as np
from msgspec import Meta

from specsense_blocks.arrays import Floats
from specsense_blocks.detectors.network import MODELS, Device, load_network
from specsense_blocks.errors import InputError
from specsense_blocks.kinds.features import COUNT

FORMAT = 1  # of the card, and of the features
METADATA_KEY = "specsense.kinds"
SHIPPED = MODELS / "naming" / "kinds.onnx"
OTHER = ""  # the class of mixtures, and of whatever a model was not asked to name
KINDS = ("carrier", "am", "fm", "ook", "fsk", "psk", "ofdm", "chirp", "pulse", "noise")
SURE = 0.9  # a wrong name is worse than none


class KindsCard(msgspec.Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    description: str
    kinds: Annotated[tuple[str, ...], Meta(min_length=2)]  # one for each of the network's outputs
    seed: int
    results: dict[str, float]

    @property
    def summary(self) -> str:
        named, misnamed = (f"{self.results.get(key, 0):.1%}" for key in ("named", "misnamed"))
        return f"for {', '.join(filter(None, self.kinds))}: of new examples it named {named}, and misnamed {misnamed}"


class KindsModel:
    def __init__(self, path: Path, device: Device = "cpu") -> None:
        self.network = load_network(path, device)
        if METADATA_KEY not in self.network.metadata:
            raise InputError(f"{path} does not name signals: make such a model with `specsense train kinds`")
        try:
            fields = msgspec.json.decode(self.network.metadata[METADATA_KEY], type=dict)
            if fields.get("format") != FORMAT:
                raise InputError(f"{path} is in kinds format {fields.get('format')}: upgrade specsense")
            self.card = msgspec.convert(fields, KindsCard)
        except msgspec.DecodeError as error:
            raise InputError(f"{path} has a broken card ({error}): train the model again") from None
        self.network.require(COUNT, len(self.card.kinds))

    def probabilities(self, features: Floats) -> dict[str, float]:
        return dict(zip(self.card.kinds, softmax(self.network(features[None]))[0].tolist(), strict=True))


def softmax(scores: Floats) -> Floats:
    odds = np.exp(scores - scores.max(axis=1, keepdims=True))
    shares: Floats = odds / odds.sum(axis=1, keepdims=True)
    return shares
