"""Scenes by name or file, with overrides: `ofdm,snr_db=-5,duration=2s`."""

from pathlib import Path
from typing import Any

from specsense_blocks.errors import InputError, unknown_name
from specsense_blocks.settings import load, read_toml
from specsense_blocks.simulation.faults import Faults
from specsense_blocks.simulation.propagation import Propagation
from specsense_blocks.simulation.scene import Emitter, Scene

_SCENES = Path(__file__).parents[1] / "data" / "scenes.toml"


def open_scene(spec: str) -> Scene:
    """The scene that `spec` names. An override of an emitter's key applies to every emitter."""
    name, *overrides = (part.strip() for part in spec.split(","))
    shipped = read_toml(_SCENES)
    if name.endswith(".toml"):
        table = read_toml(Path(name))
    elif name in shipped:
        table = shipped[name]
    else:
        raise unknown_name("scene", name, shipped)
    for override in overrides:
        key, equals, value = override.partition("=")
        if not equals:
            raise InputError(f"cannot read {override!r} in the scene: write it like snr_db=-5")
        key = key.replace("-", "_")
        key = "snr_db" if key == "snr" else key
        for owner in _owners(table, key):
            for unit in ("", "_hz", "_s"):
                owner.pop(key + unit, None)
                owner.pop(key.removesuffix(unit), None)
            owner[key] = value
    return load(Scene, table, f"scene {name}")


def _owners(table: dict[str, Any], key: str) -> list[dict[str, Any]]:
    """The tables that an override belongs in."""

    def has(kind: Any) -> bool:
        return not {key, key + "_hz", key + "_s"}.isdisjoint(kind.__struct_fields__)

    emitters = table.get("emitters", [])
    if has(Faults):
        return [table.setdefault("faults", {})]
    if has(Emitter) and emitters:
        return list(emitters)
    if has(Propagation) and emitters:
        return [emitter.setdefault("propagation", {}) for emitter in emitters]
    return [table]
