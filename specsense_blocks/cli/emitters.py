"""`emitters` and `name`."""

import sys
from pathlib import Path

import msgspec

from specsense_blocks.cli import display
from specsense_blocks.history.emitters import name_emitter, read_emitters


def run_emitters(history: Path, as_json: bool) -> None:
    emitters = read_emitters(history)
    if as_json:
        sys.stdout.buffer.write(msgspec.json.Encoder().encode_lines(emitters))
    elif emitters:
        display.console().print(display.emitter_table(emitters))
    else:
        print(display.printable(f"{history} has no emitters yet"))


def run_name(history: Path, number: int, name: str) -> None:
    name_emitter(history, number, name)
    print(
        f"emitter {number} is now {name.strip()!r}, and raises no alerts"
        if name.strip()
        else f"emitter {number} has no name"
    )
