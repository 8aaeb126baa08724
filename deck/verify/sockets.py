"""Keeps a command from the host's abstract sockets, such as those of X11 and D-Bus.

They belong to the network, not to the file system, so no choice of mounts hides them from a
command that shares the host's network. Landlock does, from Linux 6.12.
"""

import ctypes
import os
import sys

HIDE_SOCKETS = "--hide-sockets"  # asks the keeper to, as its first argument
_CREATE_RULESET, _RESTRICT_SELF = 444, 446
_ASK_VERSION, _FIRST_WITH_SCOPES = 1, 6
_SCOPE_ABSTRACT_SOCKETS = 1
_PR_SET_NO_NEW_PRIVS = 38


def can_hide_abstract_sockets() -> bool:
    if sys.platform != "linux":
        return False
    return bool(
        ctypes.CDLL(None).syscall(_CREATE_RULESET, None, 0, _ASK_VERSION) >= _FIRST_WITH_SCOPES
    )


def hide_abstract_sockets() -> None:
    """From this thread and all that it starts, where the kernel can. Raises OSError."""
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
