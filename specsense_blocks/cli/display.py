"""Tables and lines for people. Users' text is always passed as text, never as markup."""

import contextlib
import threading
from collections.abc import Iterable, Iterator, Sequence
from typing import TextIO

from rich.console import Console
from rich.table import Table
from rich.text import Text

from specsense_blocks.dsp.kernel import on_first_compile
from specsense_blocks.outputs.fanout import Problems
from specsense_blocks.outputs.lines import Pipe, Policy
from specsense_blocks.records import Emitter, Event, Limit
from specsense_blocks.units import format_hz, format_seconds

EVENT_HEAD = ("#", "Start", "Length", "Centre", "Width", "SNR", "Kind", "Notes")
EMITTER_HEAD = (
    "Emitter",
    "Centre",
    "Width",
    "Kind",
    "SNR",
    "Count",
    "Length",
    "Period",
    "Duty",
    "First",
    "Last",
    "Notes",
)


def console(stderr: bool = False) -> Console:
    made = Console(stderr=stderr, markup=False, highlight=False, emoji=False)
    return made if made.is_terminal else Console(stderr=stderr, markup=False, highlight=False, emoji=False, width=200)


@contextlib.contextmanager
def unblocking(file: TextIO) -> Iterator[Pipe]:
    """For lines from a live sensor, which cannot wait for their reader."""
    file.flush()
    pipe = Pipe(file.fileno(), Policy(True, threading.Event(), Problems()))
    try:
        yield pipe
    finally:
        with contextlib.suppress(OSError):
            pipe.close()


def announce_compiling(console: Console) -> None:
    if console.is_terminal:
        on_first_compile(lambda: console.print("Compiling for this processor, once: up to a minute", style="dim"))


def printable(text: str) -> str:
    """Without the control characters that a terminal would act on."""
    return "".join(character if character.isprintable() else "?" for character in text)


def table(head: Sequence[str], rows: Iterable[Sequence[str | Text]], numeric: Iterable[int] = ()) -> Table:
    made = Table(box=None, pad_edge=False, header_style="bold")
    for index, title in enumerate(head):
        made.add_column(title, justify="right" if index in numeric else "left")
    for row in rows:
        made.add_row(*(cell if isinstance(cell, Text) else Text(printable(cell)) for cell in row))
    return made


def percent(share: float | None) -> str:
    return "-" if share is None else f"{100 * share:.1f}%"


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def limit_levels(limit: Limit) -> tuple[tuple[float, ...], str]:
    return (limit.power_dbm, "dBm") if limit.power_dbm else (limit.power_dbfs or (), "dBFS")


def limit_cells(limit: Limit) -> list[str]:
    levels, unit = limit_levels(limit)
    return [f"{level:.0f} {unit}" for level in levels]


def limit_line(bursts: Sequence[tuple[float, float]], unit: str, watched: float, of: str, several: bool = False) -> str:
    """`bursts` are lengths and levels."""
    caught = ", ".join(f"{format_seconds(length_s, 3)} above {level:.0f} {unit}" for length_s, level in bursts)
    share = f"{100 * watched:.3g}%" if watched >= 1e-4 else "under 0.01%"
    return f"Detection limit{' in a typical channel' * several}: {caught}; watched {share} of {of}"


def bar(share: float | None, width: int = 20) -> Text:
    return Text("\u2588" * round(width * (share or 0)), "cyan")


def event_cells(event: Event, start: str) -> list[str]:
    notes = [f"ghost of {event.parent}" if flag == "ghost" else flag for flag in event.flags]
    if ofdm := event.ofdm:
        notes.insert(0, f"OFDM {ofdm.fft_len}/{ofdm.cp_len}, {format_hz(ofdm.subcarrier_spacing_hz, digits=4)} spacing")
    measured = [
        event.symbol_rate_hz and format_hz(event.symbol_rate_hz, "Bd", 3),
        event.fsk_shift_hz and f"{format_hz(event.fsk_shift_hz, digits=3)} shift",
        event.pulse_width_s and f"{format_seconds(event.pulse_width_s, 2)} pulse",
        event.pulse_period_s and f"every {format_seconds(event.pulse_period_s, 3)}",
        event.chirp_slope_hz_per_s and format_hz(event.chirp_slope_hz_per_s, "Hz/s", 3),
    ]
    return [
        str(event.id),
        start,
        format_seconds(event.duration_s, 3),
        format_hz(round((event.freq_lower_hz + event.freq_upper_hz) / 2, -1), digits=7),
        format_hz(event.freq_upper_hz - event.freq_lower_hz, digits=3),
        "" if event.snr_db is None else f"{event.snr_db:.1f} dB",
        printable(event.kind or ""),
        ", ".join([*(text for text in measured if text), *notes]),
    ]


def emitter_table(emitters: Sequence[Emitter]) -> Table:
    return table(EMITTER_HEAD, map(emitter_cells, emitters), (0, 1, 2, *range(4, 11)))


def emitter_cells(emitter: Emitter) -> list[str]:
    def when(time: str | None, seconds: float) -> str:
        return time[5:19].replace("T", " ") if time else format_seconds(seconds, 4 + 3 * (seconds > 9999))

    hops = emitter.hopping and f"hops over {format_hz(emitter.freq_upper_hz - emitter.freq_lower_hz, digits=3)}"
    rate = emitter.symbol_rate_hz and format_hz(emitter.symbol_rate_hz, "Bd", 3)
    return [
        str(emitter.id),
        format_hz(round((emitter.freq_lower_hz + emitter.freq_upper_hz) / 2, -2), digits=7),
        format_hz(emitter.width_hz, digits=3),
        emitter.kind or "",
        f"{emitter.snr_db:.0f} dB",
        str(emitter.events),
        format_seconds(emitter.duration_s, 3),
        format_seconds(emitter.period_s, 4) if emitter.period_s else "",
        "" if emitter.duty is None else f"{100 * emitter.duty:.3g}%",
        when(emitter.first_seen, emitter.first_seen_s),
        when(emitter.last_seen, emitter.last_seen_s),
        ", ".join(text for text in (emitter.name, emitter.state == "missing" and "missing", hops, rate) if text),
    ]
