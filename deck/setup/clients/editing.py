"""Amends a person's file, and keeps its byte-order mark, line ends, mode and any link to it."""

import codecs
import contextlib
import os
import stat
from dataclasses import dataclass
from pathlib import Path

from deck.core.diagnostics import DeckError, Diagnostic, error
from deck.lock.document import DocumentError
from deck.setup.clients import Client
from deck.store import files

_MAX_BYTES = 4 << 20
_LEFT = "The file is left as it is."


@dataclass(frozen=True)
class Amendment:
    root: Path
    parts: tuple[str, ...]
    data: bytes

    def write(self) -> None:
        """Raises DeckError."""
        path, mode = self.root.joinpath(*self.parts), None
        with contextlib.suppress(OSError):
            mode = stat.S_IMODE(path.stat().st_mode)
        if mode is not None and not mode & stat.S_IWUSR:
            raise error("unwritable", path, f"It is read-only. {_LEFT}", "Make it writable.")
        files.replace(self.root, *self.parts, data=self.data, mode=mode)


def amendment(root: Path, client: Client) -> Amendment | None:
    """None if the file says it all already. Raises DeckError."""
    path = Path(os.path.realpath(root / client.path))
    parts = path.relative_to(root).parts if path.is_relative_to(root) else ()
    if not parts or ".git" in parts:
        message = "This is a link that leads out of the project's files."
        raise error("not_a_file", client.path, message, "It is left as it is. Add deck by hand.")
    before = files.read(root, *parts, limit=_MAX_BYTES) or b""
    mark = codecs.BOM_UTF8 if before.startswith(codecs.BOM_UTF8) else b""
    if b"\0" in before:
        raise error("bad_encoding", client.path, f"This is not UTF-8. {_LEFT}", "Convert it.")
    text = before.removeprefix(mark).decode(errors="surrogateescape")
    # Mixed line ends are left alone, and the new lines get LF.
    ending = next((e for e in ("\r\n", "\r") if _ends_every_line(e, text)), "\n")
    try:
        after = client.amend(text.replace(ending, "\n")).replace("\n", ending)
    except DocumentError as cause:
        message = f"{cause.message} {_LEFT}"
        found = Diagnostic(cause.code, client.path, message, cause.suggestion, line=cause.line)
        raise DeckError(found) from None
    data = mark + after.encode(errors="surrogateescape")
    return None if data == before else Amendment(root, parts, data)


def _ends_every_line(ending: str, text: str) -> bool:
    return ending in text and "\n" not in text.replace(ending, "")
