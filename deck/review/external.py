"""Prepares the reviewer's own editor or pager to show a candidate. Both run outside the sandbox."""

import codecs
import contextlib
import os
import shlex
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import IO, NamedTuple

from deck.config.loading import load_preferences
from deck.gates.scratch import scratch_folder
from deck.git.command import Git
from deck.git.diff import temp_file_errors
from deck.git.tree_copy import copy_tree
from deck.model.diagnostics import error
from deck.model.merge import Candidate
from deck.model.text import clean
from deck.storage.paths import config_file

_PLUS_LINE = ("+{line}", "{file}")
# An autocommand, since the user's vimrc is read after --cmd and may turn modelines on.
_VIM = ("--cmd", "autocmd BufReadPre * set nomodeline", *_PLUS_LINE)
# The copy is removed when the command returns, so an editor with a window is told to wait.
_ARGUMENTS = {
    "vi view nvi vis nano pico micro kak joe jed mg ne mcedit emacsclient": _PLUS_LINE,
    "vim nvim": _VIM,
    "gvim mvim": ("-f", *_VIM),
    "emacs": ("--eval", "(setq enable-local-variables nil)", *_PLUS_LINE),
    "hx helix": ("{file}:{line}",),
    "code code-insiders codium cursor windsurf": ("--wait", "--goto", "{file}:{line}"),
    "subl sublime_text zed zeditor": ("--wait", "{file}:{line}"),
    "idea pycharm goland webstorm clion rubymine mate": ("--wait", "--line", "{line}", "{file}"),
    "kate": ("--block", "--line", "{line}", "{file}"),
    "gedit bbedit": ("--wait", *_PLUS_LINE),
}
_EDITORS = {name: words for names, words in _ARGUMENTS.items() for name in names.split()}
_CHUNK_BYTES = 1 << 20


class ExternalCommand(NamedTuple):
    """A program that is ready to run on the reviewer's terminal."""

    argv: Sequence[str]
    cwd: Path
    stdin: IO[bytes] | None = None


def find_editor(env: Mapping[str, str]) -> list[str]:
    """Return the words of the user's editor command. Raises DeckError if it cannot be run."""
    advice = "Name your editor in $VISUAL or $EDITOR, and start deck again."
    setting = env.get("VISUAL", "").strip() or env.get("EDITOR", "").strip() or "vi"
    try:
        words = [setting] if os.path.isfile(setting) else shlex.split(setting)
    except ValueError as cause:
        message = f"The editor command {setting} cannot be read: {cause}."
        raise error("program_failed", setting, message, advice) from None
    return _with_program_path(words, advice)


def editor_argv(editor: Sequence[str], file: Path, line: int) -> list[str]:
    """Return the command that opens `file` at `line`. An unknown editor gets only the file."""
    # The real name comes first, since `vi` and `editor` are often links, such as to vim.basic.
    names = (Path(os.path.realpath(editor[0])).stem, Path(editor[0]).stem)
    words = next((_EDITORS[name] for name in names if name in _EDITORS), ("{file}",))
    # An absolute path cannot be taken for an option.
    return [*editor, *(word.format(file=file.absolute(), line=line) for word in words)]


@contextlib.contextmanager
def editor_command(
    git: Git, candidate: Candidate, path: str, line: int
) -> Iterator[ExternalCommand]:
    """Yield the command that opens a file in a copy of the merged tree. Raises DeckError."""
    editor, (_, tree) = find_editor(os.environ), _base_and_tree(candidate)
    with contextlib.ExitStack() as stack:
        try:
            scratch = stack.enter_context(scratch_folder())
            file = copy_tree(git, tree, scratch / "merged", path)
        except OSError as cause:
            message = f"The merged tree could not be copied: {cause.strerror or cause}."
            raise error("unwritable", path, message) from None
        # It starts above the tree, so that none of the agent's files is in its working directory.
        yield ExternalCommand(editor_argv(editor, file, max(line, 1)), scratch)


@contextlib.contextmanager
def pager_command(git: Git, candidate: Candidate) -> Iterator[ExternalCommand]:
    """Yield the configured pager, with the cleaned diff as its input. Raises DeckError."""
    if not (words := load_preferences().pager):
        advice = f"Add a line such as `pager: delta` to {config_file()}."
        raise error("program_failed", "pager", "No pager is set.", advice)
    argv = _with_program_path(words, f"Install it, or fix `pager` in {config_file()}.")
    options = ("-p", "--find-renames", "--no-ext-diff", "--no-textconv", "--end-of-options")
    with contextlib.ExitStack() as stack:
        with temp_file_errors(), tempfile.TemporaryFile(prefix="deck-") as raw:
            cleaned = stack.enter_context(tempfile.TemporaryFile(prefix="deck-"))
            git("diff-tree", *options, *_base_and_tree(candidate), "--", stdout=raw)
            raw.seek(0)
            chunks = iter(partial(raw.read, _CHUNK_BYTES), b"")
            for text in codecs.iterdecode(chunks, "utf-8", "backslashreplace"):
                cleaned.write(clean(text).encode())
            cleaned.seek(0)
        # Not in the workspace, whose git config a pager such as delta would read.
        yield ExternalCommand(argv, Path("/"), cleaned)


def _with_program_path(words: Sequence[str], advice: str) -> list[str]:
    if (program := shutil.which(os.path.expanduser(words[0]))) is None:
        raise error("program_failed", words[0], f"{words[0]} was not found.", advice)
    return [os.path.abspath(program), *words[1:]]


def _base_and_tree(candidate: Candidate) -> tuple[str, str]:
    if not (candidate.base and candidate.tree):
        raise error("no_diff", "", "There is no merged tree to open.", "The overview says why.")
    return candidate.base, candidate.tree
