"""An exception in a Python block would end only its own thread, and leave the flowgraph waiting for ever."""

import sys
from collections.abc import Callable

DONE = -1


class Guard:
    """Keeps the first error for the main thread, and ends the block."""

    def __init__(self, quiet: bool = False) -> None:
        self.error: Exception | None = None
        self._quiet = quiet

    def run(self, step: Callable[[], int | None]) -> int:
        try:
            return DONE if self.error else step() or 0
        except Exception as error:
            self.error = error
            if not self._quiet:
                print(f"specsense: {error}", file=sys.stderr)
            return DONE
