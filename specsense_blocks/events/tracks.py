"""Links pieces into tracks, so that one transmission is one event through keying, fading and chirping."""

import itertools
import math
from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np

from specsense_blocks.arrays import Floats, Samples
from specsense_blocks.events.pages import Excerpt
from specsense_blocks.kinds.verdict import UNNAMED, Name
from specsense_blocks.records import Ofdm

MAX_TRACKS = 1024  # open at once
LIKE = 10.0  # pieces within this factor in power may be one signal; a larger, sudden step is another transmitter
_TOUCHING = 4  # bins; the width of the window's main lobe
_NARROW = 6  # times narrower than another, at which a piece is more likely another signal
_VOICE = 48  # bins; 12 kHz where they are finest
_STRIPS = 64
_EVIDENCE = 40.0  # a silence counts once it holds this many nats, twice what it takes to find a signal


@dataclass(eq=False)
class Piece:
    """What one page holds of a signal: from frame `start` to `stop`, in bins [lower, upper)."""

    start: float
    stop: float
    lower: int
    upper: int
    spectrum: Floats  # the mean power above the noise in those bins
    noise: Floats  # in all bins
    power: float  # the sum of `spectrum`
    level: float = 1.0  # its mean power over the noise
    gap: float = 0.0  # the frames of silence that it may bridge
    head: float = 0.0  # its power as it begins,
    tail: float = 0.0  # and as it ends
    sure: bool = True
    flat: bool = False  # it is a rise of the whole band
    flags: int = 0
    wanted: bool = True  # it reaches into the page's own frames
    parent: int = -1  # these three are as `relate` gives them
    vote: int = 0
    label: int = -1

    @property
    def fading(self) -> float:
        """The frames for which it may drop from view by chance, being faint."""
        nats = (self.upper - self.lower) / 2 * (self.level - 1 - math.log(self.level))  # in a frame
        return float(min(_EVIDENCE / (nats + 1e-9), 512))


@dataclass
class Looks:
    """What naming has seen of a track."""

    bins: int  # its width at the first look
    excerpt: Excerpt  # for the next look
    length: int = 0  # samples so far,
    carrier: float = 0.0  # and the means of these probabilities over them
    gaussian: float = 0.0


@dataclass(eq=False)
class Track:
    start: float
    stop: float
    lower: int
    upper: int
    energy: Floats  # above the noise in each bin, summed over frames
    noise: Floats
    flags: int = 0
    sure: bool = True
    flat: float = 0.0  # the part of its energy that was a rise of the whole band
    votes: float = 0.0  # the energy that was found to be a ghost, less that which was found not to be
    parent: "Track | None" = None
    successor: "Track | None" = None  # what it was merged into
    recent: list[tuple[Piece, int, float]] = field(default_factory=list)  # with their page, and when they expire
    id: int | None = None
    reported_at: float = 0.0
    dated: tuple[int, str | None] | None = None  # its first sample and its time, as first reported
    log_p: float | None = None  # if it is known otherwise than from its energy
    samples: list[Samples] | None = field(default_factory=list)  # for the OFDM search; None once that is done
    sampled_power: float = 0.0
    ofdm: Ofdm | None = None
    no_prefix: bool = False  # the search would have found one
    looks: Looks | None = None
    name: Name = UNNAMED

    @classmethod
    def of(cls, piece: Piece, since: float = -np.inf) -> "Track":
        """Energy before frame `since` has been counted already."""
        frames = max(piece.stop - max(piece.start, since), 1e-3)
        energy, flat = piece.spectrum * frames, piece.power * frames * piece.flat
        return cls(
            piece.start, piece.stop, piece.lower, piece.upper, energy, piece.noise, piece.flags, piece.sure, flat
        )

    @property
    def root(self) -> "Track":
        return self.successor.root if self.successor else self

    def absorb(self, other: "Track") -> None:
        lower, upper = min(self.lower, other.lower), max(self.upper, other.upper)
        energy = np.zeros(upper - lower)
        for track in (self, other):
            energy[track.lower - lower : track.upper - lower] += track.energy
        self.lower, self.upper, self.energy, self.noise = lower, upper, energy, other.noise
        self.start, self.stop = min(self.start, other.start), max(self.stop, other.stop)
        self.flags, self.sure, self.flat = self.flags | other.flags, self.sure or other.sure, self.flat + other.flat
        self.votes, self.parent, other.successor = self.votes + other.votes, self.parent or other.parent, self
        self.recent += other.recent


def link(tracks: list[Track], pieces: list[Piece], page: int) -> list[Track]:
    """Add a page's pieces to the open `tracks`. Returns the tracks that had an id and were merged into others."""
    if not pieces:
        return []
    homes: dict[int, Track] = {}
    merged, labelled, size = [], defaultdict[int, list[Track]](list), len(pieces[0].noise)
    # Pieces are filed by the strips of the band that they touch, so that each meets only its neighbours.
    strips = defaultdict[int, list[tuple[int, Track, Piece, int]]](list)
    numbers = itertools.count()

    def file(track: Track, piece: Piece, on: int) -> None:
        entry = next(numbers), track, piece, on
        for strip in range(piece.lower * _STRIPS // size, piece.upper * _STRIPS // size + 1):
            strips[strip].append(entry)

    for track in tracks:
        for piece, on, _ in track.recent:
            file(track, piece, on)
    for index, piece in enumerate(pieces):
        if piece.wanted:
            near = range((piece.lower - _TOUCHING) * _STRIPS // size, (piece.upper + _TOUCHING) * _STRIPS // size + 1)
            entries = sorted({entry for strip in near for entry in strips[strip]})
            earlier = [(t.root, a, on) for _, t, a, on in entries if _continues(a, piece, on == page)]
            new = Track.of(piece, max([a.stop for _, a, on in earlier if on != page], default=-np.inf))
            new.recent.append((piece, page, piece.stop + 1 + piece.gap + piece.fading))
            same = dict.fromkeys([track for track, _, _ in earlier] + [twin.root for twin in labelled[piece.label]])
            homes[index], *others = [*sorted(same, key=lambda track: track.id or np.inf), new]
            for other in others:
                homes[index].absorb(other)
            merged += [other for other in others if other.id]
            tracks += [new] * (not others)
            labelled[piece.label].append(homes[index])
            file(homes[index], piece, page)
    tracks[:] = [track for track in tracks if not track.successor]
    for index, home in homes.items():
        piece, track = pieces[index], home.root
        apart = piece.parent in homes and homes[piece.parent].root is not track
        vote = piece.vote if apart else -(piece.parent < 0)
        track.votes += vote * piece.power * (piece.stop - piece.start)
        track.parent = homes[piece.parent] if vote > 0 else track.parent
    return merged


def _continues(a: Piece, b: Piece, same_page: bool) -> bool:
    shared = min(a.upper, b.upper) - max(a.lower, b.lower)
    if shared < -_TOUCHING:
        return False
    a, b = (a, b) if a.start <= b.start else (b, a)
    overlap = min(a.stop, b.stop) - b.start
    if -overlap > 1 + max(a.gap, b.gap) + (not same_page) * min(a.fading, b.fading):
        return False
    narrower, wider = sorted((a.upper - a.lower, b.upper - b.lower))
    if a.flat != b.flat:  # a wide hump belongs to its pedestal, but a narrow signal on top does not
        pedestal, hump = (a, b) if a.flat else (b, a)
        flicker = overlap >= hump.stop - hump.start <= 2  # in a frame or two, the pedestal's own spectrum is ragged
        belongs = flicker or (shared >= wider / 4 and overlap > 2)
        return bool(belongs and hump.power < LIKE * pedestal.power)
    if not any(x < LIKE * y and y < LIKE * x for x, y in ((a.tail, b.head), (a.power, b.power))):
        return False
    if wider > _NARROW * narrower and not _widens(*sorted((a, b), key=lambda piece: piece.upper - piece.lower)):
        return False
    if not same_page and overlap > 2:
        return bool(shared >= min(narrower / 2, 3 + narrower / 16))
    # A chirp's pieces touch at their corners. Those that run side by side must share most of their band.
    return bool(shared >= wider / 2 or overlap < min(a.stop - a.start, b.stop - b.start) / 2)


def _widens(narrow: Piece, wide: Piece) -> bool:
    """Whether a narrow signal may have become a far wider one. Otherwise it only stands on it, as others may.

    Either it is still there, as one of a few tones or as a small part; or modulation has spread it.
    """
    if wide.stop - wide.start <= _TOUCHING < narrow.stop - narrow.start:  # a click
        return False
    corner = narrow.lower <= wide.lower or narrow.upper >= wide.upper
    if corner and narrow.stop - narrow.start <= _TOUCHING < wide.stop - wide.start:  # the end of a chirp
        return True
    there = wide.spectrum[max(narrow.lower - wide.lower, 0) : max(narrow.upper - wide.lower, 0)].sum()
    power, spread = narrow.power, wide.power
    if power < LIKE * there and (spread < 5 * there or 5 * power < spread):
        return True
    central = abs(narrow.lower + narrow.upper - wide.lower - wide.upper) < (wide.upper - wide.lower) * 0.3
    at_once = max(narrow.start, wide.start) - min(narrow.stop, wide.stop) < _TOUCHING
    # The sidebands of a voice are far weaker than its carrier, and are all that is left if that is taken for DC.
    as_strong = power < 1.5 * spread or wide.upper - wide.lower <= _VOICE
    flatter = wide.spectrum.max() < narrow.spectrum.max() / 4
    return bool(central and at_once and flatter and as_strong and spread < 2 * power)
