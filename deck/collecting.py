"""Spares a process of deck's own the garbage collections that would find nothing."""

import atexit
import gc

_COLLECT_AFTER = (20_000, 10, 50)


def collect_seldom() -> None:
    """Nothing that is imported is garbage, and at the exit the system frees it all."""
    gc.set_threshold(*_COLLECT_AFTER)
    atexit.register(gc.freeze)


def hand_back() -> None:
    """After a burst of work. glibc keeps what a thread has freed until it is asked for it."""
    import ctypes

    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)
