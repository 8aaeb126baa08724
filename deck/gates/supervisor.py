"""The parent process of one command. It ensures that none of the command's processes survives.

Its standard input is a pipe from the verifier. That closes on a timeout, and also when the verifier
dies, however it dies.
"""

import ctypes
import os
import signal
import subprocess
import sys
import threading
import time

HIDE_SOCKETS = "--hide-sockets"  # an optional first argument of `main`
ON_TERMINAL = "--on-terminal"  # another: the output is a terminal, for the command to control
_CREATE_RULESET, _RESTRICT_SELF = 444, 446
_ASK_VERSION, _FIRST_WITH_SCOPES = 1, 6
_SCOPE_ABSTRACT_SOCKETS = 1
_PR_SET_NO_NEW_PRIVS = 38

_MARK = "DECK_GATE_ID"
_PR_SET_CHILD_SUBREAPER = 36
_EXIT_SECONDS = 0.02  # for bubblewrap's inner process, which ends just after the outer one


def can_hide_abstract_sockets() -> bool:
    """Whether the kernel's Landlock can block connections to abstract Unix sockets."""
    if sys.platform != "linux":
        return False
    return bool(
        ctypes.CDLL(None).syscall(_CREATE_RULESET, None, 0, _ASK_VERSION) >= _FIRST_WITH_SCOPES
    )


def hide_abstract_sockets() -> None:
    """Block abstract sockets for this thread and its children, if possible. Raises OSError."""
    if not can_hide_abstract_sockets():
        return
    libc = ctypes.CDLL(None, use_errno=True)
    # Of files, network and scopes, only the last: a rule about files would forbid mounting.
    handled = (ctypes.c_uint64 * 3)(0, 0, _SCOPE_ABSTRACT_SOCKETS)
    ruleset = libc.syscall(_CREATE_RULESET, handled, ctypes.c_size_t(ctypes.sizeof(handled)), 0)
    if (
        ruleset < 0
        or libc.prctl(_PR_SET_NO_NEW_PRIVS, *map(ctypes.c_ulong, (1, 0, 0, 0))) != 0
        or libc.syscall(_RESTRICT_SELF, ruleset, 0) != 0
    ):
        raise OSError(ctypes.get_errno(), f"Landlock: {os.strerror(ctypes.get_errno())}")
    os.close(ruleset)


def main(argv: list[str]) -> int:
    """Run the command in `argv`, end all of its processes, and return its exit code."""
    adopts = _adopt_orphans()
    mark = os.urandom(8).hex()
    done = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: done.set())
    try:
        if argv[0] == HIDE_SOCKETS:
            argv = argv[1:]
            hide_abstract_sockets()
        on_terminal = argv[0] == ON_TERMINAL
        command = subprocess.Popen(
            argv[on_terminal:],
            env={**os.environ, _MARK: mark},
            stdin=subprocess.DEVNULL,
            start_new_session=not on_terminal,
            preexec_fn=(lambda: os.login_tty(1)) if on_terminal else None,
        )
    except OSError as cause:
        print(f"{argv[0]}: {cause.strerror}", file=sys.stderr)
        return 127

    def watch_verifier() -> None:
        os.read(0, 1)
        done.set()

    def watch_command() -> None:
        command.wait()
        done.set()

    for watch in (watch_verifier, watch_command):
        threading.Thread(target=watch, daemon=True).start()
    done.wait()
    code = command.returncode
    # With adoption, whatever survives is a descendant. Usually nothing does.
    if code is None or not adopts or _has_children():
        from deck.gates.survivors import end_survivors  # psutil is slow to import.

        end_survivors(command.pid, None if adopts else (_MARK, mark))
    return 137 if code is None else 128 - code if code < 0 else code


def _adopt_orphans() -> bool:
    """On Linux, a process that daemonises becomes our child instead of init's."""
    if sys.platform != "linux":
        return False
    return bool(ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) == 0)


def _has_children() -> bool:
    """Reap the children that have ended, and return whether any other is left."""
    deadline = time.monotonic() + _EXIT_SECONDS
    try:
        while time.monotonic() < deadline:
            if os.waitpid(-1, os.WNOHANG)[0] == 0:
                time.sleep(0.001)
    except ChildProcessError:
        return False
    return True
