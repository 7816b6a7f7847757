"""Matrix products on one thread. The sensor brings its own, and a BLAS pool beside them halves its speed."""

import contextlib
import functools
import threading
from collections.abc import Iterator

from threadpoolctl import ThreadpoolController

_lock, _limit, _users = threading.Lock(), contextlib.ExitStack(), set[int]()
_controller = functools.cache(ThreadpoolController)


@contextlib.contextmanager
def single_threaded() -> Iterator[None]:
    """The limit holds for the whole process, so it is lifted as soon as no thread needs it."""
    with _lock:
        if not _users:
            _limit.enter_context(_controller().limit(limits=1, user_api="blas"))
        _users.add(threading.get_ident())
    try:
        yield
    finally:
        with _lock:
            _users.remove(threading.get_ident())
            if not _users:
                _limit.close()
