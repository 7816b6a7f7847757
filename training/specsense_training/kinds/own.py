"""Teaches a network the user's own kinds, from the labels of SigMF annotations."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy import signal

from specsense_blocks.arrays import Floats, Samples
from specsense_blocks.errors import InputError
from specsense_blocks.kinds.baseband import LONGEST, SHORTEST, Band, band_of, cut_out
from specsense_blocks.kinds.features import ABSOLUTE, examine
from specsense_blocks.kinds.model import OTHER
from specsense_blocks.recordings.opening import open_recording
from specsense_blocks.simulation.waveform import white_noise
from specsense_blocks.units import from_db
from specsense_training.fitting import Progress
from specsense_training.kinds.pipeline import Labelled, fit, simulated
from specsense_training.kinds.signals import spread
from specsense_training.truth import Mark, annotations

EXAMPLES = 1500  # of each kind
MAX_KINDS, MAX_LABEL = 100, 60
_MAX_MARKS = 200  # of each kind in each recording
_MAX_SAMPLES = 1 << 21  # of each mark
_BINS = 1024
_WIDEST = 4  # times a signal's width: the most that is kept of it, and so the widest cut
_LEAST_SNR_DB = 3


class _Cutting(NamedTuple):
    """One annotated signal, with unit noise."""

    samples: Samples
    width: float  # in cycles a sample
    rate_hz: float
    snr: float  # in that width


def train_own(names: list[str], seed: int, examples: int | None, progress: Progress) -> bytes:
    cuttings: dict[str, list[_Cutting]] = defaultdict(list)
    for name in names:
        for label, cutting in _read(name):
            cuttings[label].append(cutting)
    if len(cuttings) > MAX_KINDS:
        raise InputError(f"the recordings have {len(cuttings)} labels, and {MAX_KINDS} is the limit: label by kind")
    # One signal of each kind is needed as a test.
    scarce = [label for label in sorted(cuttings) if len(cuttings[label]) < 2 and cuttings.pop(label)]
    if not cuttings:
        raise InputError("each label is annotated only once, and one is needed as a test: annotate at least two")
    kinds, count, rng = [*sorted(cuttings), OTHER], max(examples or EXAMPLES, 50), np.random.default_rng(seed)
    others = simulated(seed, max(4 * count, 1000), progress).features
    # The simulator's rates are nominal, so each signal is given a random one.
    others[:, -ABSOLUTE:] += rng.uniform(np.log(1e-3), np.log(30), (len(others), 1))
    halves = []
    for held, share in ((False, 1.0), (True, 0.2)):
        rows = []
        for number, label in enumerate(kinds[:-1]):
            progress("cutting", (held + number / len(cuttings)) / 2)
            edge = len(cuttings[label]) * 4 // 5
            chosen = cuttings[label][edge:] if held else cuttings[label][:edge]
            rows += [_example(rng, chosen[n % len(chosen)]) for n in range(round(count * share))]
        own, labels = np.array(rows), np.arange(len(cuttings)).repeat(round(count * share))
        # The same keying at another speed is another device.
        strangers = own[rng.permutation(len(own))[: len(own) // 2]]
        strangers[:, -ABSOLUTE:] += rng.choice([-1, 1], (len(strangers), 1)) * rng.uniform(0.5, 2, (len(strangers), 1))
        unrelated = others[: len(others) // 5] if held else others[len(others) // 5 :]
        rest = np.full(len(strangers) + len(unrelated), len(cuttings))
        halves.append(Labelled(np.concatenate([own, strangers, unrelated]), np.concatenate([labels, rest])))
    description = f"Names the user's own kinds. It was trained on {len(names)} recording{'s' * (len(names) > 1)}"
    description += f". It leaves out what was annotated only once: {', '.join(scarce)}" * bool(scarce)
    return fit(halves[0], halves[1], kinds, description, seed, progress, absolute=True)


def _read(name: str) -> list[tuple[str, _Cutting]]:
    found, counts = [], defaultdict[str, int](int)
    with open_recording(name) as stream:
        # "signal" is what `--annotate` calls one that it could not name.
        marks = [mark for mark in annotations(stream) if mark.label not in ("", "signal")]
        if not marks:
            raise InputError(f"{name} has no annotation with a core:label: label some signals, in IQEngine for example")
        held, first = np.empty(0, np.complex64), 0
        for mark in sorted(marks, key=lambda mark: mark.start):
            if len(mark.label) > MAX_LABEL or not mark.label.isprintable():
                raise InputError(f"{name}: a label is one line of at most {MAX_LABEL} characters; shorten the longest")
            counts[mark.label] += 1
            if counts[mark.label] > _MAX_MARKS:
                continue
            # As much again before it, to learn the noise from. Marks may overlap, so what has been read is held.
            begin, stop = max(mark.start - 16 * _BINS, 0), min(mark.stop, mark.start + _MAX_SAMPLES)
            while stream.position < begin and len(stream.read(min(begin - stream.position, 1 << 20))):
                held, first = held[:0], stream.position
            held, first = np.concatenate([held[begin - first :], stream.read(stop - stream.position)]), begin
            cutting = _cut(np.nan_to_num(held[: stop - begin]), mark.start - begin, mark, stream.about.rate_hz or 1)
            if cutting is None:
                raise InputError(
                    f"{name} has no signal in {mark.label!r} at sample {mark.start}: check that annotation"
                )
            found.append((mark.label, cutting))
    return found


def _cut(samples: Samples, lead: int, mark: Mark, rate_hz: float) -> _Cutting | None:
    if len(samples) - lead < 4 * SHORTEST:
        return None
    size = min(_BINS, 1 << (len(samples) - lead).bit_length() - 1)
    samples = samples - samples[: lead or None].mean()
    cells = np.fft.fftshift(
        signal.spectrogram(samples, nperseg=size, detrend=False, return_onesided=False, window="hann")[2], 0
    )
    density = float(np.quantile(cells, 0.25) / -np.log(0.75)) + 1e-30  # most cells hold only noise
    excess = cells[:, -max((len(samples) - lead) // size, 1) :].mean(axis=1) - density
    offsets_hz = (np.arange(size) / size - 0.5) * rate_hz
    inside = (offsets_hz >= mark.lower_hz - rate_hz / size) & (offsets_hz <= mark.upper_hz + rate_hz / size)
    excess *= inside & (excess > max(density, excess[inside].max(initial=0) / 300))
    if not excess.any():
        return None
    centre, width = band_of(excess, -0.5 - 0.5 / size, 1 / size)
    width = min(max(width, 5 / size), 1)
    kept = Band(centre, min(_WIDEST * width, max(2 * (mark.upper_hz - mark.lower_hz) / rate_hz, 1.5 * width), 1))
    baseband = cut_out([samples[max(lead - size // 2, 0) :]], kept, density, rate_hz)
    snr = float(excess.sum()) / size / (density * width)
    return _Cutting(baseband.samples, width * rate_hz / baseband.rate_hz, baseband.rate_hz, snr)


def _example(rng: Generator, cutting: _Cutting) -> Floats:
    """With more noise, another cut and another stretch, as the sensor might meet it."""
    samples, cut = cutting.samples, min(cutting.width * spread(rng, 0.6, 2), 0.5)
    count = round(min(LONGEST / cut, len(samples) * (1 if rng.random() < 0.5 else rng.uniform(0.5, 1))))
    first = rng.integers(len(samples) - count + 1) * (rng.random() < 0.5)
    most = max(cutting.snr / from_db(_LEAST_SNR_DB), 1.01)
    more = (spread(rng, 1, most) - 1) * (rng.random() < 0.8)
    # The cutting's unit noise fills half of its band.
    noisy = samples[first : first + count] + white_noise(rng, count) * np.float32(np.sqrt(2 * more))
    band = Band(rng.normal(0, 0.05) * cut, cut)
    return examine(cut_out([noisy], band, 2 * (1 + more) * from_db(rng.normal(0, 1.5)), cutting.rate_hz)).features
