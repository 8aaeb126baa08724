"""Makes git run the lock, and leaves every other hook where it is.

In a plain forge the lock is `hooks/pre-receive`. If that name is taken, or the folder may serve
other repositories, the forge's own `core.hooksPath` is pointed at a folder of deck's, whose scripts
hand on to the earlier hooks. Those keep their name, their folder and their input.
"""

import os
import shlex
from pathlib import Path

from deck.git.command import Git
from deck.git.protection import EARLIER_SETTING, LOCK_FOLDER, ZIPAPP, hooks_setting
from deck.setup.zipapp import ISOLATED
from deck.store import files

PLAIN_HOOK = "hooks/pre-receive"
OWN_FOLDER = f"{LOCK_FOLDER}/hooks"
_ALWAYS_HANDED_ON = ("update", "post-receive", "post-update", "proc-receive", "pre-auto-gc")

_HEADER = "#!/bin/sh\n# Written by `deck protect`, which will write it again. Do not edit.\n"
_CHECK_PYTHON = """\
if [ ! -x {python} ]; then
    echo 'deck: The Python that runs this hook is gone. Run `deck protect` on the forge.' >&2
    exit 1
fi
"""
# Looked up on each push, since a global setting belongs to whoever pushes.
_FIND_EARLIER = f"""\
folder=$(git config --type=path {EARLIER_SETTING} ||
    git config --global --includes --type=path core.hooksPath ||
    git config --system --includes --type=path core.hooksPath ||
    echo "$(git rev-parse --git-common-dir)/hooks")
earlier=$folder/${{0##*/}}
[ -x "$earlier" ] || exit 0
"""


def hook_place(repo: Path) -> str:
    """Where the lock's script goes, relative to the forge."""
    plain = repo / PLAIN_HOOK
    taken = os.path.lexists(plain) and not _is_only_the_lock(plain)
    moved = any(hooks_setting(repo, personal=each) is not None for each in (False, True))
    if taken or moved or plain.parent.is_symlink():
        return f"{OWN_FOLDER}/pre-receive"
    return PLAIN_HOOK


def hook_script(place: str, python: str) -> bytes:
    start = _HEADER + _CHECK_PYTHON.format(python=shlex.quote(python))
    lock = shlex.join([python, *ISOLATED, ZIPAPP])
    if place == PLAIN_HOOK:
        return os.fsencode(f"{start}exec {lock}\n")
    feed = "printf '%s\\n' \"$updates\" |"
    steps = f'updates=$(cat) || exit 1\n{feed} {lock} || exit 1\n{_FIND_EARLIER}{feed} "$earlier"\n'
    return os.fsencode(start + steps)


def install_hook(repo: Path, place: str, script: bytes) -> None:
    write(repo, place, script, 0o755)
    if place == PLAIN_HOOK:
        return
    git = Git(repo)
    local = hooks_setting(repo, personal=False)
    if local is not None and os.path.realpath(repo / local) != os.path.realpath(repo / OWN_FOLDER):
        git("config", "--replace-all", "--", EARLIER_SETTING, local)
    earlier = git.attempt("config", EARLIER_SETTING).text
    folders = filter(None, ("hooks", earlier, hooks_setting(repo, personal=True)))
    present = {
        path.name
        for folder in folders
        for path in (repo / folder).glob("*")
        if "." not in path.name and path.is_file() and os.access(path, os.X_OK)
    }
    hand_on = f'{_HEADER}{_FIND_EARLIER}exec "$earlier" "$@"\n'.encode()
    for name in {*_ALWAYS_HANDED_ON, *present} - {"pre-receive"}:
        write(repo, f"{OWN_FOLDER}/{name}", hand_on, 0o755)
    git("config", "--replace-all", "core.hooksPath", OWN_FOLDER)
    # Left in place, an earlier copy would run as well, with a Python that may be gone.
    if not (repo / "hooks").is_symlink() and _is_only_the_lock(repo / PLAIN_HOOK):
        (repo / PLAIN_HOOK).unlink()


def write(repo: Path, place: str, data: bytes, mode: int) -> None:
    """Readable by all whatever the umask, since git skips a hook that the pusher cannot run."""
    *folders, name = place.split("/")
    draft = f".{name}.new"
    files.replace(repo, *folders, draft, data=data)
    folder = repo
    for part in folders:
        folder /= part
        if (held := folder.stat().st_mode) & 0o055 != 0o055:
            folder.chmod(held | 0o055)
    (folder / draft).chmod(mode)
    (folder / draft).replace(folder / name)


def _is_only_the_lock(path: Path) -> bool:
    """A script of deck's that someone has added to is theirs, and is kept."""
    if path.is_symlink() or not path.is_file():
        return False
    script = path.read_bytes()
    try:
        python = shlex.split(os.fsdecode(script).splitlines()[-1])[1]
    except (ValueError, IndexError):
        return False
    return script == hook_script(PLAIN_HOOK, python)
