"""Install conda-forge's pixi into the folder given, with nothing but Python and py-rattler."""

import asyncio
import sys

from rattler import VirtualPackage, install, solve


async def fetch(prefix: str) -> None:
    records = await solve(["conda-forge"], ["pixi"], virtual_packages=VirtualPackage.detect())
    await install(records, prefix, show_progress=False)


asyncio.run(fetch(sys.argv[1]))
