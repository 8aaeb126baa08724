"""The parent of one command, which sees to it that none of the command's processes outlives it.

Its standard input is a pipe from the verifier. That closes on a timeout, and also when the
verifier dies, however it dies.
"""

import contextlib
import ctypes
import os
import signal
import subprocess
import sys
import threading
import time

import psutil

from deck.verify.sockets import HIDE_SOCKETS, hide_abstract_sockets

_MARK = "DECK_GATE_ID"
_PR_SET_CHILD_SUBREAPER = 36
_GRACE_SECONDS = 1.0


def main(argv: list[str]) -> int:
    adopts = _adopt_orphans()
    mark = os.urandom(8).hex()
    over = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: over.set())
    try:
        if argv[0] == HIDE_SOCKETS:
            argv = argv[1:]
            hide_abstract_sockets()
        command = subprocess.Popen(
            argv, env={**os.environ, _MARK: mark}, stdin=subprocess.DEVNULL, start_new_session=True
        )
    except OSError as cause:
        print(f"{argv[0]}: {cause.strerror}", file=sys.stderr)
        return 127

    def watch_verifier() -> None:
        os.read(0, 1)
        over.set()

    def watch_command() -> None:
        command.wait()
        over.set()

    for watch in (watch_verifier, watch_command):
        threading.Thread(target=watch, daemon=True).start()
    over.wait()
    code = command.returncode
    _end_all(command.pid, None if adopts else mark)
    return 137 if code is None else 128 - code if code < 0 else code


def _adopt_orphans() -> bool:
    """On Linux, a process that daemonises becomes our child instead of init's."""
    if sys.platform != "linux":
        return False
    return bool(ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) == 0)


def _end_all(group: int, mark: str | None) -> None:
    # SIGTERM comes first, since a container's client passes that on and cannot pass on SIGKILL.
    began = time.monotonic()
    warned: set[psutil.Process] = set()
    while (left := _survivors(mark)) and (spent := time.monotonic() - began) < 10:
        for process in left:
            with contextlib.suppress(psutil.Error):
                if spent > _GRACE_SECONDS:
                    process.kill()
                elif process not in warned:
                    process.terminate()
        warned.update(left)
        time.sleep(0.02)
    with contextlib.suppress(OSError):
        os.killpg(group, signal.SIGKILL)
    with contextlib.suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass


def _survivors(mark: str | None) -> list[psutil.Process]:
    """Our descendants; and where orphans are not adopted, whatever inherited the mark."""
    found = set(psutil.Process().children(recursive=True))
    for process in psutil.process_iter() if mark else ():
        with contextlib.suppress(psutil.Error, OSError):
            if process.environ().get(_MARK) == mark:
                found.add(process)
    return [process for process in found if _runs(process)]


def _runs(process: psutil.Process) -> bool:
    try:
        return process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1
    except psutil.Error:
        return False
