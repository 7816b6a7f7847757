"""Finds and follows signals in the spectrogram, a page of frames at a time.

Signals that are already known are followed first and wiped. Then the strongest tile left seeds a box, which
is wiped in turn, until no tile is above its limit. A long, coarse copy of what remains is searched the same
way, for signals that only show over many pages.
"""

import functools

import numpy as np

from specsense_blocks.arrays import Array, Floats, Mask
from specsense_blocks.dsp.conditioning import UNUSABLE, Flag
from specsense_blocks.dsp.floor import Floor
from specsense_blocks.dsp.kernel import copy, inner, kernel
from specsense_blocks.dsp.shape import quantile
from specsense_blocks.dsp.spectrogram import Frames
from specsense_blocks.dsp.tiles import STEP, cell_sizes, strongest_tiles
from specsense_blocks.dsp.tracker import Estimate
from specsense_blocks.sensing.events import boxes
from specsense_blocks.sensing.events.boxes import WIPED, Box
from specsense_blocks.sensing.events.limits import frame_doubt, tile_limits
from specsense_blocks.sensing.events.track import Track, is_part

MAX_TRACKS = 512  # open at once, and new on one page
_CLIPPING, _IMPULSE = int(Flag.CLIPPING), int(Flag.IMPULSE)
_COARSE_PAGES = 8  # in one row of the coarse copy's longest tiles


class Finder:
    def __init__(self, size: int, rate_hz: float, false_events_per_hour: float) -> None:
        frames_hz = 2 * rate_hz / size
        self.page_frames = 256 if size <= 4096 and frames_hz > 300 else 64
        self.gap_frames = boxes.MAX_GAP_S * frames_hz
        self._size, self._kept = size, self.page_frames // 4
        self._rows = np.full((self._kept + self.page_frames, size), WIPED, np.float32)
        self._flags = np.zeros(len(self._rows), np.uint8)
        self._filled = self._kept
        self._per_row = self.page_frames // 4
        self._coarse = np.full((4 * _COARSE_PAGES, size), WIPED, np.float32)
        self._heights, self._widths = cell_sizes(self.page_frames // 2), cell_sizes(size)
        self._coarse_heights = tuple(self._per_row * height for height in cell_sizes(len(self._coarse)))
        self.shapes = (len(self._heights) + len(self._coarse_heights)) * len(self._widths)
        self.budget = false_events_per_hour / 3600 / frames_hz  # a frame
        self.doubt = frame_doubt(0, 0, 0)
        self._floor: Floor | None = None
        self.origin = -self._kept  # the frame in the first row
        self.open: list[Track] = []
        self._closed: list[Track] = []

    @property
    def searched(self) -> int:
        """The frames that have been searched."""
        return self.origin + self._kept

    def push(self, frames: Frames, estimate: Estimate) -> list[Track]:
        """The tracks that ended."""
        if estimate.floor is not self._floor:
            self._follow_floor(estimate.floor)
        self.doubt, done = frame_doubt(estimate.variance, 2 * estimate.flutter / self._size, self._shape_doubt), 0
        while done < len(frames.flags):
            part = slice(done, done + len(self._rows) - self._filled)
            flags = frames.flags[part]
            rows = slice(self._filled, self._filled + len(flags))
            _over_floor(frames.powers[part], flags, estimate.levels[part], self._gains, self._fills, self._rows[rows])
            self._flags[rows] = flags
            done, self._filled = done + len(flags), rows.stop
            if self._filled == len(self._rows):
                self._search_page()
        closed, self._closed = self._closed, []
        return closed

    def finish(self) -> list[Track]:
        self._rows[self._filled :], self._flags[self._filled :] = WIPED, 0
        self._search_page()
        closed, self._closed, self.open = self._closed + self.open, [], []
        return closed

    def _follow_floor(self, floor: Floor) -> None:
        self._floor, self._shape_doubt = floor, 1 / quantile(floor.frames, 0.5)
        # Limits allow for the typical bin's error. Bins that were seldom quiet get a margin of their own.
        margin = 1 + 4 * np.sqrt(np.maximum(1 / floor.frames - 1.5 * self._shape_doubt, 0))
        # Blanking an impulse splashes evenly over the band, which would show where the receiver's filter rolls off.
        divisors = np.array([floor.divisor, np.maximum(floor.divisor, floor.passband / 2)])
        self._gains = (1 / divisors / margin).astype(np.float32)
        self._fills = (1 - floor.density / divisors).astype(np.float32)

    def _search_page(self) -> None:
        for track in sorted(self.open, key=lambda track: -track.level):
            self._follow(track)
        self._search(self._rows, self.origin, self._heights)
        _coarsen(self._rows, self._kept, self._coarse)
        end = self.origin + len(self._rows)
        self._search(self._coarse, end - len(self._coarse) * self._per_row, self._coarse_heights)
        self._rows[: self._kept], self._flags[: self._kept] = self._rows[-self._kept :], self._flags[-self._kept :]
        self.origin, self._filled = self.origin + self.page_frames, self._kept

    def _follow(self, track: Track) -> None:
        band = self._rows[self._kept :, track.lower : track.upper]
        along = boxes.mean_along(self._rows[self._kept :], track.lower, track.upper)
        length, track.deficit, gave_up = boxes.follow(
            along, track.sums / track.frames, track.least_level, self.gap_frames, track.deficit
        )
        if length:
            track.extend(self.searched + length, band[:length].sum(axis=0, dtype=float), np.fmax(along[:length], 1))
            self._note_flags(track)
        if gave_up < 0:
            track.unsure = track.unsure + band[length:].sum(axis=0, dtype=float)
        else:
            self.open.remove(track)
            self._closed.append(track)
        if length or gave_up < 0:
            stop = self._kept + length if gave_up >= 0 or track.level > 8 else len(self._rows)
            boxes.wipe(self._rows, Box(self._kept + 1, stop, track.lower, track.upper, track.level))

    def _search(self, rows: Floats, origin: int, heights: tuple[int, ...]) -> None:
        limits = tile_limits(heights, self._widths, self._size, self.budget / self.shapes, self.doubt)
        per_row, room = heights[0], MAX_TRACKS
        wanted = _new_tiles(len(heights), len(rows), self.page_frames // per_row).copy()
        while room > 0 and len(tiles := strongest_tiles(rows, limits, wanted)):
            tiles, index = tiles[(-tiles[:, 0]).argsort(kind="stable")], 0
            while room > 0:
                index, seed = _next_seed(rows, tiles, index, limits)
                if index > len(tiles):
                    break
                box = boxes.grow(rows, seed, per_row, self.gap_frames)
                self._begin(rows, box, origin, per_row)
                boxes.wipe(rows, box)
                if _mean_of(rows, seed) >= 0.9 * seed.level:
                    rows[seed.first : seed.stop, seed.lower : seed.upper] = WIPED
                room -= 1
            room -= 1

    def _begin(self, rows: Floats, box: Box, origin: int, per_row: int) -> None:
        across, along, unsure = boxes.measure(rows, box)
        first, stop, length = origin + box.first * per_row, origin + box.stop * per_row, box.stop - box.first
        envelope = np.fmax(along[:length], 1).repeat(per_row)
        track = Track(first, stop, box.lower, box.upper, across * (stop - first), envelope, envelope[-3:], blur=per_row)
        track.least_level = 1 + 0.7 * min(box.level - 1, 2)
        self._note_flags(track)
        _, deficit, gave_up = boxes.follow(along[length:].repeat(per_row), across, 1.0, self.gap_frames, 0.0)
        gap = boxes.gap_frames(across, self.gap_frames) + 2 * per_row
        whole = next(
            (
                other
                for other in self.open + self._closed
                if other.stop + gap >= first and other.first - gap <= stop and is_part(track, other, gap)
            ),
            None,
        )
        if whole is None:
            track.deficit = deficit
            track.unsure = unsure * per_row
            (self.open if gave_up < 0 and len(self.open) < MAX_TRACKS else self._closed).append(track)
            return
        whole.absorb(track)
        if gave_up < 0 and whole in self._closed:
            self._closed.remove(whole)
            self.open.append(whole)
            whole.deficit = deficit

    def _note_flags(self, track: Track) -> None:
        flags = self._flags[max(0, track.first - self.origin) : max(0, track.stop - self.origin)]
        track.flags |= int(np.bitwise_or.reduce(flags)) & _CLIPPING


@functools.cache
def _new_tiles(levels: int, rows: int, new: int) -> Mask:
    """The rows of tiles, at each time level, that reach into the last `new` rows."""
    wanted = np.zeros((levels, rows), bool)
    for level in range(levels):
        wanted[level, max(0, (rows - new) // STEP**level - 1) : rows // STEP**level - 1] = True
    return wanted


@inner
def _over_floor(powers: Floats, flags: Array, levels: Floats, gains: Floats, fills: Floats, rows: Floats) -> None:
    for frame in range(len(rows)):
        cells, row, scale = powers[frame], rows[frame], np.float32(np.exp(-levels[frame]))
        if flags[frame] & UNUSABLE:
            row[:] = WIPED
            continue
        blanked = int(flags[frame] & _IMPULSE != 0)
        gain, fill = gains[blanked], fills[blanked]
        for n in range(len(row)):
            row[n] = cells[n] * gain[n] * scale + fill[n]


@inner
def _coarsen(rows: Floats, first: int, coarse: Floats) -> None:
    """Move the coarse copy on by a page: the rows from `first`, as four means."""
    count = (len(rows) - first) // 4
    for index in range(len(coarse) - 4):
        copy(coarse[index + 4], coarse[index])
    coarse[-4:] = 0
    for index in range(4 * count):
        mean, row = coarse[index // count - 4], rows[first + index]
        for n in range(len(row)):
            mean[n] += row[n] * np.float32(1 / count)


@kernel
def _mean_of(rows: Floats, box: Box) -> float:
    total = 0.0
    for index in range(box.first, box.stop):
        cells, part = rows[index, box.lower : box.upper], np.float32(0)
        for n in range(len(cells)):
            part += cells[n]
        total += float(part)
    return total / ((box.stop - box.first) * (box.upper - box.lower))


@kernel
def _next_seed(rows: Floats, tiles: Floats, index: int, limits: Floats) -> tuple[int, Box]:
    """The first tile from `index` that is still over its limit, and the index after it."""
    for at in range(index, len(tiles)):
        first, lower, time_level, level = int(tiles[at, 1]), int(tiles[at, 2]), int(tiles[at, 3]), int(tiles[at, 4])
        stop, upper = first + 2 * STEP**time_level, lower + 2 * STEP**level
        # Wiping only lowers cells, so a tile whose middle is gone need not be summed.
        if rows[(first + stop) // 2, (lower + upper) // 2] == WIPED and rows[first, lower] == WIPED and at:
            continue
        mean = _mean_of(rows, Box(first, stop, lower, upper, 0.0))
        if mean > limits[time_level, level] * 0.999 and mean > 0.5 * tiles[at, 0]:
            return at + 1, Box(first, stop, lower, upper, mean)
    return len(tiles) + 1, Box(0, 0, 0, 0, 0.0)
