"""Detectors by name. A new detector is one file and one line in `CLASSICAL`."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from specsense_blocks.detectors.base import Detector
from specsense_blocks.detectors.card import Contract, load_model
from specsense_blocks.detectors.covariance import CovarianceDetector
from specsense_blocks.detectors.energy import EnergyDetector
from specsense_blocks.detectors.narrow_energy import NarrowEnergyDetector
from specsense_blocks.detectors.network import MODELS, Device, choose_device
from specsense_blocks.detectors.neural import NeuralDetector
from specsense_blocks.detectors.prefix import AnyPrefixDetector
from specsense_blocks.detectors.search import TimeFrequencyDetector
from specsense_blocks.detectors.signature import SignatureDetector, SignatureFeatures
from specsense_blocks.dsp.ofdm import Numerology, wifi_preamble
from specsense_blocks.errors import InputError, unknown_name
from specsense_blocks.profiles import Profile, find_profile, profiles

FALLBACK_NUMEROLOGY = Numerology(64, 16)


class Setting(NamedTuple):
    """What a detector is built for."""

    interval: int
    rate_hz: float = 1.0
    profile: Profile = Profile()
    device: Device = "cpu"
    batch: int = 0  # the samples that it is given at a time,
    total: int | None = None  # and in all

    @property
    def numerologies(self) -> list[Numerology]:
        return self.profile.numerologies(self.rate_hz) or [FALLBACK_NUMEROLOGY]


Factory = Callable[[Setting], Detector]

CLASSICAL: dict[str, Factory] = {
    "ed": lambda s: EnergyDetector(s.interval),
    "ed-narrow": lambda s: NarrowEnergyDetector(s.interval),
    "cp": lambda s: AnyPrefixDetector(s.interval, s.numerologies),
    "cp-real": lambda s: AnyPrefixDetector(s.interval, s.numerologies, coherent=True),
    "tf": lambda s: TimeFrequencyDetector(s.interval),
    "cm": lambda s: CovarianceDetector(s.interval, s.numerologies[0]),
}


def shipped_models() -> dict[str, Path]:
    return {path.stem: path for path in sorted(MODELS.glob("*.onnx"))}


def model_path(name: str, profile: Profile) -> Path:
    """The file behind a detector's name, which may itself be a path."""
    if name.lower().endswith(".onnx"):
        return Path(name).expanduser()
    shipped = shipped_models()
    if (stem := profile.models.get(name, name)) in shipped:
        return shipped[stem]
    families = {family: other for family, other in profiles().items() if name in other.models}
    if not families:
        raise unknown_name("detector", name, {*CLASSICAL, *shipped, "sae-tf", "signature"})
    for other in families.values():
        if other.symbols_in_samples and other.symbols_in_samples == profile.symbols_in_samples:
            return shipped[other.models[name]]
    raise InputError(f"{name} has a model for each of these profiles only: choose --profile {'|'.join(families)}")


def listening_rate_hz(name: str, profile: Profile, channel_hz: float) -> float | None:
    """The sample rate that a detector needs of a channel; None if any will do."""
    if name in ("ed", "tf"):
        return None
    if name in CLASSICAL:
        return profile.listening_rate_hz(channel_hz) if name.startswith(("cp", "cm")) else channel_hz
    contract = load_model(model_path(name, profile))[1].contract
    return contract.rate_hz or find_profile(contract.profile).listening_rate_hz(channel_hz)


def build_detector(name: str, setting: Setting) -> Detector:
    """The detector that `name` stands for: a classical one, a shipped model or the path of an ONNX file."""
    if name in CLASSICAL:
        return CLASSICAL[name](setting)
    card = load_model(path := model_path(name, setting.profile))[1]
    contract, asked = card.contract, setting.profile.numerologies(setting.rate_hz)
    # A signature's network sees a few numbers for each interval, and not the samples.
    batch = setting.batch * (contract.features != "signature")
    network = load_model(path, choose_device(setting.device, batch, setting.total))[0]
    if contract.ofdm and asked and contract.ofdm not in [(n.fft_len, round(n.cp_len)) for n in asked]:
        raise InputError(
            f"{name} was trained for OFDM {contract.ofdm[0]},{contract.ofdm[1]}, not"
            f" {asked[0].fft_len},{round(asked[0].cp_len)}: choose its profile or another model"
        )
    if contract.features == "signature":
        features, nulls = (
            signature_features(contract, setting.interval, setting.rate_hz),
            (card.null, *card.shorter_nulls),
        )
        if features.missing >= len(nulls):
            raise InputError(f"{name} was not calibrated for intervals this short: raise --interval")
        return SignatureDetector(features, network, nulls[features.missing])
    return NeuralDetector(setting.interval, network, contract, card.null)


def signature_features(contract: Contract, interval: int, rate_hz: float) -> SignatureFeatures:
    family = find_profile(contract.profile)
    preamble = wifi_preamble() if family.preamble else None
    return SignatureFeatures(interval, contract.bands, family.numerologies(rate_hz), preamble)
