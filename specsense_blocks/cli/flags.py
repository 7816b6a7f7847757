"""From a command's flags to typed settings, with errors that name the flag."""

from collections.abc import Mapping
from typing import Any, TypeVar

from specsense_blocks.errors import InputError
from specsense_blocks.settings import Settings, keys_of, load

S = TypeVar("S", bound=Settings)
FLAGS = {"iq": "extract", "iq_format": "extract_format", "command": "on_alert", "gain_db": "gain"}  # by key
_LISTS = ("range", "ignore", "channel", "sensor")  # may be repeated, or hold commas


def as_keys(flags: Mapping[str, Any]) -> dict[str, Any]:
    """Those that were given, under the names that settings have."""
    keys = {key: value for key, value in flags.items() if value is not None}
    keys["blank_impulses"] = not keys.pop("keep_impulses", False)
    keys |= {key: ",".join(keys[key]) for key in _LISTS if key in keys}
    return keys | {key: keys.pop(flag) for key, flag in FLAGS.items() if flag in keys}


def take(kind: type[S], flags: Mapping[str, Any]) -> S:
    """From the flags that it has a key for."""
    keys = as_keys(flags)
    return load_flags(kind, {key: keys[key] for key in keys_of(kind) if key in keys})


def load_flags(kind: type[S], table: Mapping[str, Any]) -> S:
    try:
        return load(kind, table)
    except InputError as error:
        reason, _, place = str(error).partition(" - at `")
        key = place.strip("`").split(".")[-1].split("[")[0]
        if not key or "--" in reason or isinstance(table.get(key), dict):
            raise InputError(reason) from None
        flag = FLAGS.get(key, key).removesuffix("_hz").removesuffix("_s").replace("_", "-")
        raise InputError(f"--{flag}: {reason.replace(', got `str`', '').lower()}") from None
