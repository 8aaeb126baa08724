"""Spares a process of deck's own needless garbage collections, and memory that it has freed."""

import atexit
import contextlib
import gc

_COLLECT_AFTER = (20_000, 10, 50)
_BRIEFLY_AFTER = (4_000, 4, 50)
_M_ARENA_MAX = -8


def collect_seldom() -> None:
    """Nothing that is imported is garbage, and at the exit the system frees it all."""
    gc.set_threshold(*_COLLECT_AFTER)
    atexit.register(gc.freeze)


def hold_off() -> None:
    """Until `collect_briefly`."""
    gc.disable()


def collect_briefly() -> None:
    """In pauses too short to hold up a key, and never among what the start has made."""
    if not gc.isenabled():
        gc.freeze()
        gc.set_threshold(*_BRIEFLY_AFTER)
        gc.enable()


def share_one_heap() -> None:
    """glibc gives each thread its own, which gains nothing where only one runs at a time."""
    _ask_glibc("mallopt", _M_ARENA_MAX, 1)


def hand_back() -> None:
    """After a burst of work. glibc keeps what was freed until it is asked for it."""
    _ask_glibc("malloc_trim", 0)


def _ask_glibc(name: str, *arguments: int) -> None:
    with contextlib.suppress(ImportError, AttributeError):  # another C library, or no ctypes
        import ctypes

        getattr(ctypes.CDLL(None), name)(*arguments)
