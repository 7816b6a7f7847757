"""`doctor` and `install-blocks`."""

import importlib.metadata
import shutil
import subprocess
import sys
from collections.abc import Callable
from typing import Literal, NamedTuple

from rich.text import Text

from specsense_blocks.cli import display
from specsense_blocks.errors import InputError

_PATIENCE_S = 30
_GET_GNU_RADIO = "use ./run, or install GNU Radio 3.10 and then specsense into a venv made with --system-site-packages"


class Finding(NamedTuple):
    level: Literal["ok", "note", "fault"]
    text: str
    remedy: str = ""


def _ask(expression: str) -> tuple[bool, str]:
    """Evaluate in another process: a broken GNU Radio or driver may crash or hang the one that loads it."""
    program = f"from specsense_blocks.gr import environment\nprint('answer', {expression})"
    try:
        done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=_PATIENCE_S)
    except subprocess.TimeoutExpired:
        return False, "it did not answer"
    if done.returncode:
        return False, done.stderr.strip() or f"it crashed with status {done.returncode}"
    return True, done.stdout.rpartition("answer ")[2].strip()


def _gnu_radio() -> Finding:
    works, answer = _ask("environment.version()")
    numpy = importlib.metadata.version("numpy")
    if works:
        fits = answer.startswith(("3.10", "v3.10", "3.11"))
        return (
            Finding("ok", f"{answer}, with NumPy {numpy}")
            if fits
            else Finding("fault", f"{answer} is too old", _GET_GNU_RADIO)
        )
    if "No module named 'gnuradio'" in answer:
        return Finding("note", "not installed: recordings, scenes and rtl_tcp still work", _GET_GNU_RADIO)
    if "numpy" in answer.lower():
        return Finding(
            "fault", f"it was built for another NumPy than {numpy}", "run pip install 'numpy<2' in this environment"
        )
    return Finding("fault", f"it does not load: {answer.splitlines()[-1]}", _GET_GNU_RADIO)


def _companion() -> Finding:
    works, answer = _ask("environment.blocks_are_registered()")
    if not works:
        return Finding("note", "it needs GNU Radio")
    return (
        Finding("ok", "the blocks are in its palette")
        if answer == "True"
        else Finding("fault", "our blocks are missing or out of date", "run specsense install-blocks")
    )


def _soapy(option: str, marker: str) -> list[str] | None:
    if not (tool := shutil.which("SoapySDRUtil")):
        return None
    try:
        listing = subprocess.run([tool, option], capture_output=True, text=True, timeout=_PATIENCE_S).stdout
    except subprocess.TimeoutExpired:
        return []
    return [line.partition(marker)[2].strip() for line in listing.splitlines() if marker in line]


def _drivers() -> Finding:
    remedy = (
        "./run gets one when soapy:driver=NAME is first used; elsewhere, install one such as soapysdr-module-rtlsdr"
    )
    drivers = _soapy("--info", "Available factories...")
    if drivers is None:
        return Finding("note", "SoapySDRUtil is not installed, so they cannot be listed", "install soapysdr-tools")
    return (
        Finding("ok", drivers[0])
        if drivers and "No factories" not in drivers[0]
        else Finding("note", "SoapySDR has none", remedy)
    )


def _radios() -> Finding:
    works, usrps = _ask("*environment.usrps()")
    found = [f"soapy:driver={driver}" for driver in _soapy("--find", "driver =") or []] + (
        [f"uhd:{usrps}"] if works and usrps != "answer" and "type=" in usrps else []
    )
    remedy = "plug one in, install its driver, and check that you may open it (udev rules; see docs/radios.md)"
    return Finding("ok", ", ".join(found)) if found else Finding("note", "none found on this computer", remedy)


def _models() -> Finding:
    from specsense_blocks.detectors.card import load_model
    from specsense_blocks.detectors.registry import shipped_models
    from specsense_blocks.profiles import profiles

    shipped, remedy = shipped_models(), "install specsense again"
    if (
        missing := {"mlp", *(model for profile in profiles().values() for model in profile.models.values())}
        - shipped.keys()
    ):
        return Finding("fault", f"{', '.join(sorted(missing))} missing", remedy)
    try:
        return Finding("ok", f"{len([load_model(path) for path in shipped.values()])} load")
    except InputError as error:
        return Finding("fault", str(error).rpartition(": ")[0], remedy)


def _cuda() -> Finding:
    from specsense_blocks.detectors import cuda
    from specsense_blocks.detectors.network import cuda_failure

    if not cuda.driver():
        return Finding("note", "no NVIDIA GPU or driver, so networks run on the CPU")
    if failure := cuda_failure():
        return Finding("fault", f"there is a GPU, but networks run on the CPU: {failure}")
    return Finding("ok", "a network gives the CPU's scores on the GPU")


_CHECKS: dict[str, Callable[[], Finding]] = {
    "GNU Radio": _gnu_radio,
    "Companion": _companion,
    "Drivers": _drivers,
    "Radios": _radios,
    "Models": _models,
    "CUDA": _cuda,
}


def run_doctor() -> int:
    """The exit status: 1 if anything is at fault."""
    console, faults = display.console(), 0
    for name, check in _CHECKS.items():
        level, text, remedy = check()
        style = {"ok": "green", "note": "yellow", "fault": "red"}[level]
        console.print(
            Text(f"{level:5}", style),
            f"{name:9}",
            display.printable(text) + f"\n{'':16}To mend: {remedy}" * bool(remedy),
            soft_wrap=True,
        )
        faults += level == "fault"
    return min(faults, 1)


def register_blocks() -> None:
    from specsense_blocks.gr import environment

    try:
        print(f"copied the blocks to {environment.register_blocks()}; start Companion from this Python environment")
    except ImportError as error:
        raise InputError(f"GNU Radio does not load ({error}): run `specsense doctor`") from None
