"""From tracks to event records: their edges, levels, p-values and flags."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from specsense_blocks.arrays import Floats
from specsense_blocks.decisions import Clock
from specsense_blocks.dsp.kernel import brief
from specsense_blocks.events.naming import name_of
from specsense_blocks.events.pages import Page
from specsense_blocks.events.scan import box_log_p, errors_of
from specsense_blocks.events.tracks import Track
from specsense_blocks.frontend.censoring import passband
from specsense_blocks.frontend.flags import Flag
from specsense_blocks.frontend.floor import FAINT, Steady
from specsense_blocks.records import Event, decibels, flag_names
from specsense_blocks.tuning import Tuning

_OUTSIDE = 0.005  # the share of a signal's power that may lie beyond each of its edges
_LINE_WIDTH = 4.0  # the equivalent bandwidth of a line, in bins: two for the window, and two for drift
_CLEAR = 4.0  # the SNR above which something steady and wider than a line is taken for a station
_LASTING = 0.1  # seconds; a rise of the whole band that is shorter than this is a packet or a pulse


class Sums(NamedTuple):
    """Over a track's bins, which count from its lowest."""

    energy: float
    noise: float
    whitened: float  # the mean of energy over noise
    width: float  # its equivalent bandwidth
    peak: int
    lower: int  # the edges that hold most of the energy,
    upper: int
    inner_energy: float  # and the sums between them
    inner_noise: float


def sums_of(track: Track) -> Sums:
    # A run of decisions has no spectrum of its own to trim.
    return Sums(*_sums(track.energy, track.noise[track.lower : track.upper], _OUTSIDE * (track.log_p is None)))


@brief
def _sums(
    energy: Floats, noise: Floats, outside: float
) -> tuple[float, float, float, float, int, int, int, float, float]:
    peak, total, whitened, squares = energy.argmax(), 0.0, 0.0, 0.0
    top = max(energy[peak], 1e-300)
    for n in range(len(energy)):
        share = max(energy[n], 1e-300) / top
        total, squares, whitened = total + share, squares + share * share, whitened + energy[n] / noise[n]
    lower, upper, below = 0, len(energy), 0.0
    for n in range(len(energy) * (outside > 0 and energy[peak] > 0)):
        lower, upper = (n if below < outside * total else lower), (n + 1 if below < (1 - outside) * total else upper)
        below += max(energy[n], 0) / top
    inside = energy[lower:upper].sum(), noise[lower:upper].sum()
    return total * top, noise.sum(), whitened / len(energy), total**2 / squares, int(peak), lower, upper, *inside


def log_p_of(tracks: list[Track], sums: list[Sums], page: Page) -> Floats:
    """That noise fills some box of each one's size as high."""
    frames, bins = np.array([(max(t.stop - t.start, 1), t.upper - t.lower) for t in tracks], float).T
    mean = 1 + np.array([each.whitened for each in sums]) / frames
    logs: Floats = box_log_p(mean, frames, bins, errors_of(page.parts[-1][1])) + np.log(page.plan.size / bins)
    return logs


def lies_on(track: Track, steady: Iterable[Steady]) -> bool:
    return any(each.lower < track.upper and each.upper > track.lower for each in steady)


class Describer:
    """Frames count from `clock`'s sample."""

    def __init__(self, tuning: Tuning, clock: Clock, next_id: Callable[[], int]) -> None:
        self._tuning, self._plan, self._clock, self._next_id = tuning, tuning.plan, clock, next_id

    def events(self, ended: list[Track], ongoing: list[Track], page: Page) -> list[Event]:
        """A page's records are made together, because a busy band has thousands a second."""
        if not (tracks := ended + ongoing):
            return []
        plan, end, hop = self._plan, page.end or np.inf, self._plan.size // 2
        sums = list(map(sums_of, tracks))
        p_values = np.exp(np.minimum(log_p_of(tracks, sums, page), 0)).tolist()
        starts = [0 if track.start < 1.5 else round(track.start * hop) for track in tracks]
        times = self._clock.times(self._clock.sample + np.array(starts))
        each_frame = [
            (s.inner_energy / max(t.stop - t.start, 1), s.inner_noise) for t, s in zip(tracks, sums, strict=True)
        ]
        above, noise = np.array(each_frame).T / plan.size
        snrs_db = decibels((above + noise) / noise * np.exp(self._tuning.level_offset) - 1)
        powers_dbfs, events = decibels(above + noise), []
        for n, (track, start) in enumerate(zip(tracks, starts, strict=True)):
            stop, track.reported_at = round(track.stop * hop), track.stop
            length = max(int(end if stop > end - plan.size and track.log_p is None else stop) - start, 1)
            lower_hz, upper_hz = (
                plan.lower_hz + max(int(track.lower) + edge - 0.5, 0) * plan.rate_hz / plan.size
                for edge in (sums[n].lower, sums[n].upper)
            )
            flags = self._flags(track, sums[n], page, length)
            if plan.config.ignore and not flags & Flag.FLOOR_RISE and plan.ignores(lower_hz, upper_hz):
                flags |= Flag.IGNORED
            parent = track.parent.root if track.parent and flags & int(Flag.GHOST) else None
            for each in filter(None, (parent, track)):
                each.id = each.id or self._next_id()
            if not track.dated or track.dated[0] != start:  # a live clock is corrected, but only for recent samples
                track.dated = start, times[n]
            event = Event(
                id=track.id or 0,
                ongoing=n >= len(ended),
                sample_start=self._clock.sample + start,
                sample_count=length,
                time=track.dated[1],
                duration_s=length / plan.rate_hz,
                freq_lower_hz=round(lower_hz, 1),
                freq_upper_hz=round(upper_hz, 1),
                p_value=p_values[n] if track.log_p is None else float(np.exp(min(track.log_p, 0))),
                snr_db=snrs_db[n],
                power_dbfs=powers_dbfs[n],
                flags=flag_names(flags),
                ofdm=track.ofdm,
                parent=parent.id if parent else None,
                **name_of(track)._asdict(),
            )
            events.append(event)
        return events

    def _flags(self, track: Track, sums: Sums, page: Page, length: int) -> int:
        plan, frames = self._plan, max(track.stop - track.start, 1)
        snr, line = sums.energy / (frames * sums.noise), sums.width < _LINE_WIDTH
        # What stands above a reference may be weak, but is on the air. A tracked floor leaves faint errors of its own.
        throughout = track.start < 2 and length >= min(plan.timing.startup, page.end or np.inf) * 0.9
        steady = throughout and (lies_on(track, page.parts[-1][1].floor.steady) or snr < 1) and not self._tuning.fixed
        flags = track.flags | Flag.STEADY if steady else track.flags
        if track.votes > 0 and track.parent is not None and track.parent.root is not track:
            return flags | Flag.GHOST
        if 2 * track.flat > sums.energy and length > _LASTING * plan.rate_hz and not track.ofdm:
            return flags | Flag.FLOOR_RISE
        at_dc = abs(track.lower + sums.peak - plan.size // 2) <= 1
        # Where the filter rolls off, the converter's own noise shows, and that does not move with the gain.
        rolled_off = snr < 1 and 4 * sums.noise / len(track.energy) < passband(track.noise)
        suspect = line or snr < _CLEAR if steady else (line and at_dc) or (snr < 1 and line) or rolled_off
        spur = suspect and track.log_p is None and sums.energy < FAINT * frames * track.noise.sum()
        return flags | Flag.SPUR if spur else flags
