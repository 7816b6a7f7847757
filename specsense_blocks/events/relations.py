"""How the boxes of one page are related, judged by their envelopes.

An image, a harmonic, an intermodulation product or splatter rises and falls with its parent, and a real
neighbour does not. The tones of FSK take turns.
"""

import numpy as np

from specsense_blocks.arrays import Array, Floats, Indices, Mask
from specsense_blocks.dsp.kernel import kernel

WEAKER = 10**0.8  # even a hard limiter's strongest product is 9.5 dB under its parent
_STEP = 4.0  # an envelope that changes this many times has an edge; 6 dB is beyond what modulation does to a mean
_OFF = _STEP**2  # a signal is off where it is this much weaker than at its strongest
_SIDE = 4  # frames on each side of an edge
_SIGMAS = 4.0
_TONE = 16  # bins; a tone that lasts for a frame is narrower, even 18 dB down
_GLITCH = 64.0  # an impulse that a signal hides from the blanker leaves a frame this much weaker than the signal
_STRONG = 1e3  # beside a signal this much stronger, what shows no life of its own is taken for its product


@kernel
def relate(boxes: Array, envelopes: Floats, spreads: Floats, clipped: Mask, size: int) -> Indices:
    """For each box: its likeliest parent, a vote of 1 or -1 on its being a ghost, and a label for its signal.

    `envelopes` is each box's power in every frame of the page, and `spreads` is what noise does to that.
    A parent of -1 is none, and a vote of 0 means that the page does not tell.
    """
    powers = np.array([envelopes[n, boxes[n].first : boxes[n].stop].mean() for n in range(len(boxes))])
    found = np.zeros((len(boxes), 3), np.int64)
    found[:, 0], found[:, 2] = -1, np.arange(len(boxes))
    for n, box in enumerate(boxes):
        peak, parents = envelopes[n, box.first : box.stop].max(), np.zeros(0, np.int64)
        for m, other in enumerate(boxes):
            if m == n or other.first > box.stop + 2 or box.first > other.stop + 2:
                continue
            around = envelopes[m, max(box.first - 3, 0) : box.stop + 3]
            click = box.stop - box.first <= _SIDE and around.max() > WEAKER * peak
            if powers[m] > WEAKER * powers[n] or click:
                parents = np.append(parents, m)
            elif m < n and _one_signal(box, other, envelopes[n], envelopes[m]):
                found[:, 2] = np.where(found[:, 2] == found[n, 2], found[m, 2], found[:, 2])
        if len(parents):
            found[n, 0] = parents[powers[parents].argmax()]
            suspect = (
                clipped[box.first : box.stop].any()
                or np.array([_in_reach(box, boxes[m], envelopes[n], envelopes[m], size) for m in parents]).any()
            )
            found[n, 1] = _vote(box, envelopes[n], spreads[n], envelopes[parents], powers[parents], bool(suspect))
    _gather_tones(boxes, powers, found[:, 2])
    return found


@kernel
def _gather_tones(boxes: Array, powers: Floats, labels: Indices) -> None:
    """A box on one tone of a signal belongs to it, if the signal's other tone is on at the time."""
    for m, tone in enumerate(boxes):
        for k, other in enumerate(boxes):
            if labels[k] != labels[m] or min(tone.upper, other.upper) > max(tone.lower, other.lower):
                continue
            for n, box in enumerate(boxes):
                same = abs(box.lower + box.upper - tone.lower - tone.upper) <= tone.upper - tone.lower
                like = powers[n] < WEAKER * powers[m] and powers[m] < WEAKER * powers[n]
                if (
                    same
                    and like
                    and 2 * (min(box.stop, other.stop) - max(box.first, other.first)) > box.stop - box.first
                ):
                    old, new = labels[n], labels[m]
                    for each in range(len(labels)):
                        labels[each] = new if labels[each] == old else labels[each]


@kernel
def _in_reach(box: np.record, parent: np.record, own: Floats, theirs: Floats, size: int) -> bool:
    """Whether a box is its parent's fringe or key click, or the image that shows until IQ imbalance is corrected."""
    width, apart = (
        parent["upper"] - parent["lower"],
        max(box["lower"] - parent["upper"], parent["lower"] - box["upper"]),
    )
    if (
        box["lower"] < size - (parent["lower"] + parent["upper"]) / 2 + 1 < box["upper"] + 1
        and abs(box["first"] - parent["first"]) <= 1 < box["first"]
    ):
        return True
    if parent["lower"] <= box["lower"] and box["upper"] <= parent["upper"]:
        return False  # it stands on top of a pedestal
    first, stop, own_width = box["first"], box["stop"], box["upper"] - box["lower"]
    # Where the parent is off, its envelope is noise about zero, whose highest value is always twice its lowest.
    least = theirs.max() / _OFF
    switching = np.array(
        [
            theirs[max(n - 1, 0) : n + 2].max() > max(2 * theirs[max(n - 1, 0) : n + 2].min(), least)
            for n in range(first, stop)
        ]
    )
    clicks = (own[first:stop] * switching).sum() / own[first:stop].sum()
    # A lasting skirt touches its parent. Brief splatter is thrown further.
    slight = box["level"] < 2 or theirs[max(first - 3, 0) : stop + 3].max() > _GLITCH * own[first:stop].max()
    brief = stop - first <= _SIDE and slight
    fringe = (apart <= 2 + width / 8 and own_width < 4 * width) or (brief and apart <= max(2 * width, size / 16))
    return bool(fringe or (clicks > 0.75 and (apart <= size / 16 or switching.mean() < 0.75)))


@kernel
def _vote(box: np.record, envelope: Floats, spread: float, parents: Floats, powers: Floats, suspect: bool) -> int:
    first, stop = box["first"], box["stop"]
    own, each_on = envelope[first:stop], parents > powers[:, None] / _OFF
    on = each_on.sum(axis=0) > 0
    if _goes_on(envelope, first, stop, spread, on):
        return -1
    # Beside a signal that never pauses, it is never alone. An edge that it shares with another may then be chance.
    steady = (each_on.sum(axis=1) == len(envelope)).any()
    needed = np.array([not (steady and _goes_on(envelope, first, stop, spread, row)) for row in each_on])
    if suspect or max([_correlation(own, parent[first:stop]) for parent in parents]) > 0.5:
        return 1
    vote = int(max([_correlation(envelope, parent) for parent in parents]) > 0.5)
    for at, sign in ((first, 1), (stop, -1)):
        side = slice(max(at - len(own), 0), at) if sign > 0 else slice(at, at + len(own))
        beyond = envelope[side][on[side]]
        if len(envelope[side]) < min(_SIDE, len(own)):
            continue  # the page ends here
        # The edge of a weak signal is uncertain by the time that it takes to show.
        slack = 1 + int(min((_SIGMAS * spread / own.mean()) ** 2, len(own)))
        if np.array([_has_edge(parent, at, slack, sign * (len(own) > _SIDE)) for parent in parents[needed]]).any():
            vote = 1
        elif len(beyond) and own.mean() / 2 - beyond.mean() > _SIGMAS / 2 * spread / len(beyond) ** 0.5:
            return -1  # they go on without it
    return vote or int(
        own.mean() < 2 * spread and powers.max() > _STRONG * own.mean() and len(own) < len(envelope) * 0.9
    )


@kernel
def _goes_on(envelope: Floats, first: int, stop: int, spread: float, on: Mask) -> bool:
    """Whether a box is still there in those of its frames where another signal is not `on`."""
    alone = np.array([envelope[n] for n in range(first, stop) if not on[max(n - 1, 0) : n + 2].any()])
    least = envelope[first:stop].mean() / _STEP
    return bool(len(alone) > 1 and alone.mean() > max(least, _SIGMAS * spread / len(alone) ** 0.5))


@kernel
def _has_edge(envelope: Floats, at: int, slack: int, sign: int) -> bool:
    """Whether it steps up (1), down (-1) or either way (0) near frame `at`. A click comes from either."""
    before = envelope[max(at - slack - _SIDE, 0) : max(at - slack, 1)]
    after = envelope[min(at + slack, len(envelope) - 1) :][:_SIDE]
    top = envelope[max(at - slack - _SIDE, 0) : at + slack + _SIDE].max()
    up, down = (
        top > _STEP * min(before.mean(), _STEP * before.min()),
        top > _STEP * min(after.mean(), _STEP * after.min()),
    )
    return bool(top > envelope.max() / _OFF and ((sign >= 0 and up) or (sign <= 0 and down)))


@kernel
def _one_signal(a: np.record, b: np.record, of_a: Floats, of_b: Floats) -> bool:
    """Whether two boxes of like power are tones that take turns, or close lobes that start or stop together."""
    first, stop = max(a["first"], b["first"]), min(a["stop"], b["stop"])
    # Slow keying breaks each tone into several boxes, but the two always add up to one steady power.
    ours, theirs = of_a[max(first - _SIDE, 0) : stop + _SIDE], of_b[max(first - _SIDE, 0) : stop + _SIDE]
    widest = max(a["upper"] - a["lower"], b["upper"] - b["lower"])
    if _correlation(ours, theirs) < 0 and 4 * (ours + theirs).var() < ours.var() + theirs.var():
        if _turns(ours, theirs) > 1 and 16 * (ours + theirs).var() < ours.var() + theirs.var():
            return True
        # Two packets may follow each other by chance, but only once. An envelope is zero in another box of its tone.
        either = (of_a + of_b > (ours + theirs).mean() / _STEP) | (of_a == 0) | (of_b == 0)
        begin, end = min(a["first"], b["first"]), max(a["stop"], b["stop"])
        goes_on = either[max(begin - _SIDE, 0) : begin].all() or either[end : end + _SIDE].all()
        again = goes_on or _turns(of_a[begin:end], of_b[begin:end]) > 1
        return bool(again and either[begin:end].mean() > 0.9 and (stop - first > 1 or widest <= _TONE))
    longer = max(a["stop"] - a["first"], b["stop"] - b["first"])
    if 4 * (stop - first) > 3 * longer and _correlation(of_a[first + 1 : stop - 1], of_b[first + 1 : stop - 1]) < -0.5:
        return True
    apart, slack = max(a["lower"], b["lower"]) - min(a["upper"], b["upper"]), 1 + (stop - first) / 16
    together = abs(a["first"] - b["first"]) <= slack and abs(a["stop"] - b["stop"]) <= slack
    return bool(together and stop - first < len(of_a) * 0.9 and 3 * apart < widest)


@kernel
def _turns(a: Floats, b: Floats) -> int:
    """How often the higher of two envelopes becomes the lower."""
    higher = a > b
    return int((higher[1:] != higher[:-1]).sum())


@kernel
def _correlation(a: Floats, b: Floats) -> float:
    """Zero unless it is beyond chance."""
    if len(a) < 2 * _SIDE:
        return 0.0
    a, b = a - a.mean(), b - b.mean()
    value = (a * b).sum() / np.sqrt((a * a).sum() * (b * b).sum() + 1e-300)
    return float(value * (np.arctanh(abs(value) * 0.999) * np.sqrt(len(a) - 3) > _SIGMAS))  # Fisher's transformation
