"""Ends the processes that a gate's command left behind, or all of them after a timeout."""

import contextlib
import os
import signal
import time

import psutil

_GRACE_SECONDS = 1.0


def end_survivors(group: int, mark: tuple[str, str] | None) -> None:
    """End this process's descendants, the process `group`, and any whose variables have `mark`."""
    # SIGTERM comes first, since a container's client passes that on and cannot pass on SIGKILL.
    began = time.monotonic()
    terminated: set[psutil.Process] = set()
    while (survivors := _survivors(mark)) and (elapsed := time.monotonic() - began) < 10:
        for process in survivors:
            with contextlib.suppress(psutil.Error):  # It has exited, or the loop tries again.
                if elapsed > _GRACE_SECONDS:
                    process.kill()
                elif process not in terminated:
                    process.terminate()
        terminated.update(survivors)
        time.sleep(0.02)
    with contextlib.suppress(OSError):  # The group is usually empty by now.
        os.killpg(group, signal.SIGKILL)
    with contextlib.suppress(ChildProcessError):  # No child is left to reap.
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass


def _survivors(mark: tuple[str, str] | None) -> list[psutil.Process]:
    """List live descendants and, where orphans are not adopted, processes with the mark."""
    processes = set(psutil.Process().children(recursive=True))
    if mark:
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error, OSError):  # It has exited, or is another user's.
                if mark in process.environ().items():
                    processes.add(process)
    return [process for process in processes if _is_alive(process)]


def _is_alive(process: psutil.Process) -> bool:
    try:
        return process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1
    except psutil.Error:  # It has exited, or is another user's.
        return False
