"""What is installed of GNU Radio, and where Companion looks for blocks."""

import os
import shutil
from pathlib import Path

_PACKAGE = Path(__file__).parents[1]
# A wheel carries the block descriptions inside the package; a checkout keeps them beside it.
BLOCKS = _PACKAGE / "grc" if (_PACKAGE / "grc").is_dir() else _PACKAGE.parent / "grc"


def version() -> str:
    """Raises ImportError where GNU Radio is missing, or was built for another NumPy."""
    from gnuradio import blocks, gr

    blocks.vector_source_c([0j])  # a NumPy mismatch may only show once arrays cross into C++
    return str(gr.version())


def user_block_folder() -> Path:
    """The folder of hierarchical blocks, which Companion always reads."""
    from gnuradio import gr

    if "GRC_HIER_PATH" in os.environ:
        return Path(os.environ["GRC_HIER_PATH"])
    # From 3.10.11 it is under the XDG state folder.
    return (
        Path(gr.paths.persistent())
        if hasattr(gr, "paths") and hasattr(gr.paths, "persistent")
        else Path.home() / ".grc_gnuradio"
    )


def blocks_are_registered() -> bool:
    folders = [user_block_folder(), *map(Path, filter(None, os.environ.get("GRC_BLOCKS_PATH", "").split(os.pathsep)))]
    ours = {path.name: path.read_bytes() for path in BLOCKS.glob("*.yml")}
    return any(
        all((folder / name).is_file() and (folder / name).read_bytes() == text for name, text in ours.items())
        for folder in folders
    )


def register_blocks() -> Path:
    folder = user_block_folder()
    folder.mkdir(parents=True, exist_ok=True)
    for path in BLOCKS.glob("*.yml"):
        shutil.copyfile(path, folder / path.name)
    return folder


def usrps() -> list[str]:
    from gnuradio import uhd

    # Without a type, the search would broadcast on every network interface.
    return [
        str(device.to_string())
        for kind in ("b200", "usrp1", "b100")
        for device in uhd.find_devices(uhd.device_addr_t(f"type={kind}"))
    ]
