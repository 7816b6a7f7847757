"""Finds the pieces of signals on one page. It keeps no state, so any thread may scan any page."""

import functools
import math
from typing import NamedTuple

import numpy as np

from specsense_blocks.arrays import Array, Floats, Indices
from specsense_blocks.dsp import buffers
from specsense_blocks.dsp.kernel import inner, kernel
from specsense_blocks.dsp.smoothing import runs
from specsense_blocks.dsp.tails import UNEVEN_GAIN, gamma_log_sf, hann_variance, widen, z_score
from specsense_blocks.dsp.tiles import cell_sizes
from specsense_blocks.events.boxes import BOX, LEAST_GAP, MARGIN, MAX_BOXES, WIPED, cancel
from specsense_blocks.events.pages import Page
from specsense_blocks.events.relations import relate
from specsense_blocks.events.tracks import Piece
from specsense_blocks.frontend.flags import CLIPPING, IMPULSE, UNUSABLE
from specsense_blocks.frontend.floor import DRIFT, Estimate, Floor
from specsense_blocks.frontend.level import STEP

MAX_GAP_S = 0.02  # the longest silence inside one event: remote controls pause up to this long between words
_FAINT_P = 1e-5  # for the longest tiles, whose boxes count if they come page after page; noise gives one in 25 pages


class _Noise(NamedTuple):
    """For each frame of a page."""

    flags: Array
    gains: Floats
    rises: Floats


def scan(page: Page) -> list[Piece]:
    plan, estimate, (rows, noise) = page.plan, page.parts[-1][1], _above_noise(page, whitened=True)
    frames_hz = 2 * plan.rate_hz / plan.size
    budget = plan.config.false_events / 3600 / frames_hz
    boxes = cancel(rows, _limits(page.stop - page.first, plan.size, budget, errors_of(estimate)), MAX_GAP_S * frames_hz)
    return _pieces(page, boxes, estimate.floor, noise) if len(boxes) or noise.rises.max() > 1 else []


def _above_noise(page: Page, whitened: bool) -> tuple[Floats, _Noise]:
    """Each cell's power less the noise; or if `whitened`, over it. On a pedestal, that counts as the noise."""
    origin, count = page.first - page.context, page.stop - page.first + 2 * page.context
    rows = buffers.empty((count, page.plan.size), np.float32)
    flags, gains, rises = noise = _Noise(np.full(count, UNUSABLE, np.uint8), np.ones(count), np.ones(count))
    for frames, estimate in page.parts:
        first, stop = max(estimate.first, origin), min(estimate.first + len(estimate.levels), origin + count)
        own, theirs, its = (slice(first - at, max(first, stop) - at) for at in (origin, frames.first, estimate.first))
        flags[own], rises[own] = frames.flags[theirs], estimate.rises[its]
        gains[own], weights = np.exp(estimate.levels[its]) * estimate.own[its], estimate.floor.weights
        _subtract(frames.powers[theirs], flags[own], gains[own], rises[own], weights, whitened, rows[own])
    unseen = flags & UNUSABLE != 0
    rows[unseen], rises[unseen] = WIPED * whitened, 1
    return rows, noise


def _pieces(page: Page, boxes: Array, floor: Floor, noise: _Noise) -> list[Piece]:
    (excess, _), (flags, gains, rises) = _above_noise(page, whitened=False), noise
    seen, origin = flags & UNUSABLE == 0, page.first - page.context - 0.5
    density = floor.density * np.sort(gains[seen])[np.count_nonzero(seen) // 2]
    contrasts, pedestal = len(boxes), (rises - 1) * gains * floor.noise.sum()
    envelopes, spectra, spreads = _profiles(excess, boxes, density)
    if rises.max() > 1:
        raised = _raised(boxes, envelopes, noise, pedestal, np.flatnonzero(floor.fill < 0.5))
        flat = [density[a:b] * pedestal[first:stop].mean() / density.sum() for first, stop, a, b, *_ in raised.tolist()]
        boxes, spectra = np.concatenate([boxes, raised]), np.concatenate([spectra, *flat])
        envelopes = np.vstack([envelopes, *[pedestal] * len(raised)])
        spreads = np.append(spreads, [density.sum()] * len(raised))
    relations = relate(boxes, envelopes, spreads, flags & CLIPPING != 0, page.plan.size).tolist()
    facts, pieces, done = _facts(boxes, envelopes, spectra, flags, rises).tolist(), [], 0
    for index, (first, stop, lower, upper, sure, level, gap) in enumerate(boxes.tolist()):
        (late, early, head, tail, power, clipping, rise), spectrum = facts[index], spectra[done : done + upper - lower]
        piece = Piece(origin + first + late, origin + stop - early, lower, upper, spectrum, density, power, level, gap)
        piece.head, piece.tail, piece.sure, piece.flat = head, tail, bool(sure), index >= contrasts
        piece.flags, (piece.parent, piece.vote, piece.label) = int(clipping), relations[index]
        # What is barely above a pedestal is the ripple of its spectrum.
        ripple = not piece.flat and level < 2 - 1 / MARGIN and rise > STEP
        piece.wanted = stop > page.context and first < len(flags) - page.context and not ripple
        pieces.append(piece)
        done += upper - lower
    return pieces


@kernel
def _profiles(excess: Floats, boxes: Array, density: Floats) -> tuple[Floats, Floats, Floats]:
    """Each box's power in every frame of the page, its mean spectrum, and what noise does to that power.

    The spectra follow each other in one array. Strong boxes are taken out of `excess`, as weak ones may overlap them.
    """
    bins, done = 0, 0
    for box in boxes:
        bins += box.upper - box.lower
    envelopes, spectra, spreads = np.zeros((len(boxes), len(excess))), np.zeros(bins), np.zeros(len(boxes))
    for index, box in enumerate(boxes):
        spectrum, done = spectra[done : done + box.upper - box.lower], done + box.upper - box.lower
        for frame in range(len(excess)):
            cells = excess[frame][box.lower : box.upper]
            envelopes[index, frame] = cells.sum()
            for n in range(len(cells) * (box.first <= frame < box.stop)):
                spectrum[n] += cells[n] / (box.stop - box.first)
            for n in range(len(cells) * (box.level > 2 * MARGIN and box.first - 1 <= frame <= box.stop)):
                cells[n] = 0
        spreads[index] = density[box.lower : box.upper].sum() * hann_variance(len(spectrum), 1) ** 0.5
    return envelopes, spectra, spreads


@kernel
def _facts(boxes: Array, envelopes: Floats, spectra: Floats, flags: Array, rises: Floats) -> Floats:
    """For each box: its `_ends`, its power, whether it clipped, and the mean rise of the band under it."""
    facts, done = np.zeros((len(boxes), 7)), 0
    for index, box in enumerate(boxes):
        row = facts[index]
        row[0], row[1], row[2], row[3] = _ends(envelopes[index][box.first : box.stop], box.level)
        row[4], done = spectra[done : done + box.upper - box.lower].sum(), done + box.upper - box.lower
        for frame in range(box.first, box.stop):
            row[5], row[6] = max(row[5], flags[frame] & CLIPPING), row[6] + rises[frame] / (box.stop - box.first)
    return facts


def errors_of(estimate: Estimate) -> tuple[float, ...]:
    """The variances that `box_log_p` needs, rounded up so that they repeat."""
    hop, level = (
        len(estimate.floor.frames) / 2,
        estimate.variance and min(max(estimate.variance, (DRIFT / 2) ** 2), UNEVEN_GAIN**2),
    )
    variances = level, estimate.uneven / hop, estimate.fast / hop**2, estimate.floor.variance
    return tuple(2 ** (math.ceil(2 * math.log2(value)) / 2) if value else 0.0 for value in variances)


def box_log_p(mean: Floats, frames: Floats, bins: Floats, errors: tuple[float, ...]) -> Floats:
    """That noise fills a box to this mean.

    The cells of a Hann spectrogram are correlated. Counting them by their covariance's largest eigenvalue keeps
    the far tail on the safe side.
    """
    dof, (level, uneven, fast, shape) = np.minimum(0.375 * (bins + 1), bins) * frames, errors
    return widen(z_score(gamma_log_sf(dof, dof * mean)), dof, level + (uneven + fast * bins) / frames, shape * frames)


@functools.lru_cache(maxsize=1024)
def _limits(frames: int, size: int, budget: float, errors: tuple[float, ...]) -> Floats:
    """For `cancel`, found by bisection. All shapes of tile together may be sure by chance `budget` times a frame."""
    heights, widths = np.meshgrid(cell_sizes(frames // 2), cell_sizes(size), indexing="ij")
    sure = np.minimum(budget / heights.size * heights * widths / size, 0.01)
    target = np.log([np.where(heights == heights.max(), np.maximum(sure, _FAINT_P), sure), sure]).reshape(2, -1)
    low, step = np.zeros(target.shape), 12.0
    while (step := step / 2) > 1e-4:
        low += step * (box_log_p(np.exp(low + step), 2.0 * heights.ravel(), 2.0 * widths.ravel(), errors) > target)
    return np.exp(low).reshape(2, *heights.shape)


def _raised(boxes: Array, envelopes: Floats, noise: _Noise, pedestal: Floats, bins: Indices) -> Array:
    """A box for each run of frames whose whole band is up. A stronger signal's splatter is one box, though keyed."""
    raised, found = noise.rises > 1, []
    for (first, stop, *_), envelope in zip(boxes.tolist(), envelopes, strict=True):
        up = first + np.flatnonzero(raised[first:stop])
        if len(up) and envelope[first:stop].sum() > pedestal[first:stop].sum():
            raised[up[0] : up[-1]] = True
    for first, stop in runs(raised | (noise.flags & UNUSABLE != 0))[:MAX_BOXES]:
        if len(up := first + np.flatnonzero(raised[first:stop])):
            rises = noise.rises[up]
            found.append((up[0], up[-1] + 1, bins[0], bins[-1] + 1, rises.max() > MARGIN, rises.mean(), LEAST_GAP))
    return np.array(found, BOX)


@inner
def _ends(envelope: Floats, level: float) -> tuple[float, float, float, float]:
    """How much of a strong box's first and last two frames was empty, and any box's power at each end."""
    late = early = 0.0
    for n in range(min(2, (len(envelope) + 1) // 2) if level > 2 * MARGIN else 0):
        late += 1 - max(envelope[n], 0) / max(max(envelope[:4]), 1e-300)
        early += 1 - max(envelope[-1 - n], 0) / max(max(envelope[-4:]), 1e-300)
    return late, early, max(envelope[:8]), max(envelope[-8:])


@inner
def _subtract(
    powers: Floats, flags: Array, gains: Floats, rises: Floats, weights: Floats, whitened: bool, rows: Floats
) -> None:
    for frame in range(len(rows)):
        gain, cells, row, density = np.float32(gains[frame] * rises[frame]), powers[frame], rows[frame], weights[0]
        scale = np.float32(1 / (gain * min(max(rises[frame] - 1, 1), MARGIN)))
        inverse = weights[1 + (flags[frame] & IMPULSE != 0)]
        for n in range(len(row)):
            above = cells[n] - gain * density[n]
            row[n] = WIPED + above * inverse[n] * scale if whitened else above
