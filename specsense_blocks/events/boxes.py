"""Successive cancellation: fit a box to the strongest tile of a page, take the signal out, and look again.

Rows hold power over the noise. A cell of exactly WIPED has been accounted for, and says nothing.
"""

import numpy as np

from specsense_blocks.arrays import Array, Floats
from specsense_blocks.dsp.kernel import inner, kernel
from specsense_blocks.dsp.tiles import STEP, strongest_tiles

WIPED = np.float32(1)
MAX_BOXES = 256  # on one page
MARGIN = 4.0  # a signal must be this many times above a pedestal, which is itself only estimated,
_SKIRT_MARGIN = 12.0  # and this many above another's skirt, which comes in bursts
_BAND_DEPTH, _TIME_DEPTH = 64.0, 32.0  # a box ends 18 dB under its signal in frequency, and 15 dB in time
_NATS = 8.0  # a signal has ended when that is e^8 times likelier than that it goes on
_GAP_SYMBOLS = 128  # the longest silence inside a transmission, in reciprocal bandwidths
_FLANK, _SIDEBANDS = 12, 0.1  # the bins beside a carrier that are tested, and the least share of its power that counts
_STEADY = 0.1  # what noise and hops do to the amplitude of a constant envelope, within a page
_STRANGERS = 4  # lines in one band that are compared with its highest
LEAST_GAP = 1.5  # cells
# `gap` is in frames. A box is `sure` if its tile met the false-event budget on its own.
BOX = np.dtype([(n, "i8") for n in ("first", "stop", "lower", "upper", "sure")] + [("level", "f8"), ("gap", "f8")])


@kernel
def cancel(rows: Floats, limits: Floats, longest_gap: float) -> Array:
    """Every box, strongest first. A tile starts one if its mean is over `limits[0]`, and is sure over `limits[1]`."""
    boxes, count, wanted = np.zeros(MAX_BOXES, BOX), 0, np.ones((limits.shape[1], len(rows)), np.bool_)
    while count < MAX_BOXES:
        found = _take(rows, strongest_tiles(rows, limits[0], wanted), limits, longest_gap, boxes[count:])
        if not found:
            break
        count += found
    return boxes[:count]


@kernel
def _take(rows: Floats, tiles: Floats, limits: Floats, longest_gap: float, boxes: Array) -> int:
    """Make boxes of `tiles` in order of their likelihood ratios, and count them."""
    count = 0
    areas = (STEP ** np.arange(32.0))[(tiles[:, 3] + tiles[:, 4]).astype(np.int64)]
    for index in np.argsort(areas * (np.log(tiles[:, 0]) + 1 - tiles[:, 0])):
        was, first, lower = tiles[index, 0], int(tiles[index, 1]), int(tiles[index, 2])
        height, width = int(tiles[index, 3]), int(tiles[index, 4])
        seed, upper = rows[first : first + 2 * STEP**height], lower + 2 * STEP**width
        # An earlier box may have taken it. Whatever is left shows in the next round.
        gone = count == len(boxes) or (count > 0 and seed[len(seed) // 2, (lower + upper) // 2] == WIPED)
        mean = 0.0 if gone else _mean(seed, lower, upper)
        if mean > max(was / 2, limits[0, height, width]) * 0.999:
            box, count = boxes[count], count + 1
            box.first, box.stop, box.lower, box.upper = first, first + len(seed), lower, upper
            box.sure = mean > limits[1, height, width]
            _grow(rows, box, longest_gap)
            _wipe(rows, box)
            # A tile that yields nothing would come again and again. One that led to a strong signal may hold more.
            if box.level < 2 * MARGIN and _mean(seed, lower, upper) > 0.99 * mean:
                seed[:, lower:upper] = WIPED
    return count


@kernel
def _grow(rows: Floats, box: np.record, longest_gap: float) -> None:
    """Fit the band and the time in turn."""
    for turn in range(3):
        before, across = (box["first"], box["stop"]), _across(rows[box["first"] : box["stop"]])
        box["lower"], box["upper"] = _band(across, box["lower"], box["upper"], box["stop"] - box["first"])
        box["lower"], box["upper"] = _without_strangers(rows, across, box["lower"], box["upper"])
        excess, along = np.fmax(across[box["lower"] : box["upper"]] - 1, 1e-9), _along(rows, box["lower"], box["upper"])
        # The equivalent bandwidth, less the two bins of the window's own. A frame lasts half a reciprocal bin.
        width = np.sqrt(max((excess.sum() ** 2 / (excess**2).sum()) ** 2 - 4, 1e-3))
        # Only a transmission that has lasted may have the longest pauses.
        lasted = max(longest_gap, (turn > 0) * (box["stop"] - box["first"])) / 2
        box["gap"] = max(LEAST_GAP, min(longest_gap, lasted, 2 * _GAP_SYMBOLS / width))
        box["first"], box["stop"] = _span(along, box["first"], box["stop"], len(excess), box["gap"], False)
        box["level"] = max(float(np.nanmean(along[box["first"] : box["stop"]])), 1.01)
        if (box["first"], box["stop"]) == before:
            break


@kernel
def _band(across: Floats, lower: int, upper: int, frames: int) -> tuple[int, int]:
    for _ in range(2):
        lower, upper = _span(across, lower, upper, frames, LEAST_GAP + (upper - lower) / 20, True)
    # A carrier towers over its sidebands, which still belong to it if they hold a fair part of the power.
    line, peak = np.fmax(across[lower:upper] - 1, 0), lower + int(np.fmax(across[lower:upper], 0).argmax())
    if _FLANK <= peak < len(across) - _FLANK and line.sum() < _FLANK * line.max():
        flank = min(np.median(across[peak - _FLANK : peak]), np.median(across[peak + 1 : peak + 1 + _FLANK]))
        if flank > 1 + 2 / frames**0.5:
            clipped = np.minimum(across, 2 * flank)
            wider = _span(clipped, peak - _FLANK, peak + _FLANK, frames, _FLANK / 4, True)
            if np.nansum(across[wider[0] : wider[1]] - 1) > (1 + _SIDEBANDS) * line.sum():
                return min(lower, wider[0]), max(upper, wider[1])
    return lower, upper


@kernel
def _without_strangers(rows: Floats, across: Floats, lower: int, upper: int) -> tuple[int, int]:
    """A wide signal, or splatter, may join several narrow ones into one band. Then only the highest is kept.

    The lines of one transmitter come and go together, or take turns. Those of two have nothing in common.
    """
    left = np.fmax(across[lower:upper], 1)
    usual, highest = np.median(left), left.max()
    least = max(MARGIN * usual, highest / _BAND_DEPTH)
    if upper - lower < 4 * _FLANK or highest < 2 * least:
        return lower, upper
    whole = np.fmax(_along(rows, lower, upper), 1) ** 0.5
    on = whole[whole > whole.max() / 2]
    if on.std() < _STEADY * on.mean() and len(on) > 0.8 * (whole > whole.max() / 8).sum():  # FM, or a hopping tone
        return lower, upper
    first, stop = _line(left)
    ours = np.fmax(_along(rows, lower + first, lower + stop), 1) ** 0.5
    if highest > _BAND_DEPTH * usual and _keyed(ours) and upper - lower > 8 * _FLANK:
        return lower + first, lower + stop  # keying has no sidebands that are so wide and so low
    for _ in range(_STRANGERS * (4 * (stop - first) < upper - lower)):
        if left.max() < least:
            break
        begin, end = _line(left)
        theirs = np.fmax(_along(rows, lower + begin, lower + end), 1) ** 0.5
        related = abs(((ours - ours.mean()) * (theirs - theirs.mean())).mean()) > 0.5 * ours.std() * theirs.std()
        if (_keyed(ours) or _keyed(theirs)) and not related and max(begin - stop, first - end) > 2:
            return lower + first, lower + stop
    return lower, upper


@kernel
def _keyed(amplitudes: Floats) -> bool:
    """Noise, or lines that beat, move an amplitude by little more than half of its mean."""
    return bool(amplitudes.std() > 0.8 * amplitudes.mean())


@kernel
def _line(spectrum: Floats) -> tuple[int, int]:
    """The bins of the highest peak, down to where it stops falling or a box would end. They are then cleared."""
    first = int(spectrum.argmax())
    stop, cut = first + 1, spectrum[first] / _BAND_DEPTH
    high = spectrum[first] / MARGIN  # above this, a ripple does not end it
    while first > 0 and (spectrum[first - 1] > high or cut < spectrum[first - 1] < spectrum[first]):
        first -= 1
    while stop < len(spectrum) and (spectrum[stop] > high or cut < spectrum[stop] < spectrum[stop - 1]):
        stop += 1
    spectrum[first:stop] = 0
    return first, stop


@kernel
def _span(values: Floats, begin: int, end: int, cells: int, gap: float, in_frequency: bool) -> tuple[int, int]:
    """The signal around the highest of values[begin:end], each a mean of `cells`, by Page's cumulative sum."""
    excess, dof = np.fmax(values[begin:end] - 1, 0), max(cells / 2, 1)  # a Hann window doubles the variance
    peak, mean = begin + int(excess.argmax()), np.nanmean(values[begin:end])
    # Weighted by power, so that a tile which is too large does not dilute it, unless the peak may be chance.
    strong = (excess**2).sum() / excess.sum() / (1 + 1 / dof) if excess.max() > mean * (1 + _NATS / dof**0.5) else 0.0
    level = max(1 + strong, mean, 1.02)
    cut = level * np.log(level) / (level - 1)  # where signal and noise are equally likely
    # A spectrum slopes and fades, so there it is enough to stand clear of the noise.
    cut = max(min(cut, 1.1 + 2 / dof**0.5), level / _BAND_DEPTH) if in_frequency else max(cut, level / _TIME_DEPTH)
    limit, plain = max(gap, _NATS * level / (dof * (level - 1) * (cut - 1))), cut * (1 + 4 / dof**0.5)
    ends = [peak, peak]
    for side in range(2):
        deficit, at = 0.0, peak + 2 * side - 1
        while 0 <= at < len(values) and deficit <= limit:
            # A stronger signal may hide this one for any time, but a wide one parts two bands.
            deficit -= -0.2 * in_frequency if np.isnan(values[at]) else (values[at] - cut) / (cut - 1)
            if not np.isnan(values[at]) and (deficit <= 0 or values[at] > plain):
                ends[side], deficit = at, 0.0
            at += 2 * side - 1
    return ends[0], ends[1] + 1


@kernel
def _wipe(rows: Floats, box: np.record) -> None:
    """Remove a box and its skirts. Switching splashes wider than a steady signal, so such frames have their own."""
    first, stop = max(0, box["first"] - 1), min(len(rows), box["stop"] + 1)
    if box["level"] > 2 * MARGIN:
        along = _along(rows, box["lower"], box["upper"])
        for row in range(first, stop):
            near = along[max(row - 1, 0) : row + 2]
            if near.max() > 2 * near.min():
                _shrink_skirts(rows[row : row + 1], box["lower"], box["upper"])
        _shrink_skirts(rows[first:stop], box["lower"], box["upper"])
    rows[first:stop, max(0, box["lower"] - 1) : box["upper"] + 1] = WIPED


@inner
def _shrink_skirts(rows: Floats, lower: int, upper: int) -> None:
    """A skirt is whatever keeps falling away from a band. What rises again is left, with its excess over the skirt."""
    size, step = rows.shape[1], min(max(2, (upper - lower) // 4, 16 // len(rows)), 16)
    for side in (-step, step):
        skirt, at = np.inf, upper if side > 0 else lower
        while skirt > 1.1 and 0 < at < size:
            # Looking two steps ahead passes over the nulls between lobes.
            near, far = min(max(at + side, 0), size), min(max(at + 2 * side, 0), size)
            skirt = min(skirt, max(_mean(rows, min(at, far), max(at, far)), 1))
            scale = np.float32(1 / (1 + _SKIRT_MARGIN * (skirt - 1)))
            for index in range(len(rows)):
                cells = rows[index][min(at, near) : max(at, near)]
                for n in range(len(cells)):
                    cells[n] = WIPED if cells[n] == WIPED else WIPED + (cells[n] - np.float32(skirt)) * scale
            at = near


@kernel
def _across(rows: Floats) -> Floats:
    """Each bin's mean over the cells that are not wiped; NaN where all are."""
    sums, counts = np.zeros(rows.shape[1], np.float32), np.zeros(rows.shape[1], np.float32)
    for index in range(len(rows)):
        row = rows[index]
        for n in range(len(row)):
            sums[n] += row[n] - WIPED
            counts[n] += np.float32(row[n] != WIPED)
    return 1 + sums.astype(np.float64) / counts


@kernel
def _along(rows: Floats, lower: int, upper: int) -> Floats:
    """The same for each row, over a band."""
    means = np.empty(len(rows))
    for index in range(len(rows)):
        cells, total, count = rows[index][lower:upper], np.float32(0), np.float32(0)
        for n in range(len(cells)):
            total, count = total + (cells[n] - WIPED), count + np.float32(cells[n] != WIPED)
        means[index] = 1 + total / count
    return means


@inner
def _mean(rows: Floats, lower: int, upper: int) -> float:
    total = 0.0
    for index in range(len(rows)):
        cells, part = rows[index][lower:upper], np.float32(0)
        for n in range(len(cells)):
            part += cells[n]
        total += float(part)
    return total / (len(rows) * (upper - lower))
