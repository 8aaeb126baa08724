"""Reads files for the other deck, a bounded piece at a time."""

import contextlib
import os
import re
from collections.abc import Sequence
from typing import Any

from deck.core.diagnostics import DeckError
from deck.core.digests import digest
from deck.core.gates import Content
from deck.store import files
from deck.store.journal import JOURNAL, RunDir
from deck.store.reader import Place
from deck.store.ssh import messages
from deck.store.ssh.messages import PIECE_BYTES, Copy, Piece
from deck.verify.held import is_held

_EVIDENCE = "evidence"
_HEAD_BYTES = 256


def copy(run_dir: RunDir | None, have: dict[str, Sequence[Any]], logs: bool) -> Copy:
    """`have` gives the size and digest of each file that the replica holds."""
    if run_dir is None or (journal := files.read(run_dir.root, *run_dir.parts, JOURNAL)) is None:
        return Copy()
    names, alive, pieces, room = [JOURNAL], [], {}, PIECE_BYTES
    if piece := _difference(journal, have.get(JOURNAL), room):
        pieces[JOURNAL], room = piece, room - len(piece.data)
    for name in _evidence_names(run_dir, logs):
        if room <= 0:
            break
        if (found := _evidence(run_dir, name)) is None:
            continue
        names.append(name)
        if found[1]:
            alive.append(name)
        if piece := _difference(found[0], have.get(name), room):
            pieces[name], room = piece, room - len(piece.data)
    alive += _weavers(run_dir)
    artifacts = Place(run_dir.root, run_dir.parts).artifacts() if logs and room > 0 else ()
    return Copy(tuple(names), pieces, room <= 0, tuple(alive), artifacts)


def piece_of(content: Content, offset: int) -> Piece:
    with files.open_content(content) as file:
        status, head = os.fstat(file.fileno()), file.read(_HEAD_BYTES)
        file.seek(offset)
        version = f"{status.st_ino} {digest(head)[:16]}"
        return Piece(offset, file.read(PIECE_BYTES), status.st_size, version)


def _difference(data: bytes, had: Sequence[Any] | None, room: int) -> Piece | None:
    size = had[0] if had and digest(data[: had[0]]) == had[1] else None
    if size == len(data):
        return None
    return Piece(size or 0, data[size or 0 :][:room], len(data))


def _listed(run_dir: RunDir, pattern: re.Pattern[str]) -> list[str]:
    with contextlib.suppress(DeckError):
        return list(filter(pattern.fullmatch, files.names(run_dir.root, *run_dir.parts, _EVIDENCE)))
    return []


def _weavers(run_dir: RunDir) -> list[str]:
    names = (name for name in _listed(run_dir, messages.HELD_NAME) if name.startswith("."))
    return [name for name in names if (found := _evidence(run_dir, name)) and found[1]]


def _evidence_names(run_dir: RunDir, logs: bool) -> list[str]:
    """Progress comes first, as for a reader on this host."""
    kinds = (".progress", ".json", *([".log"] if logs else []))
    names = [
        name
        for kind in kinds
        for name in _listed(run_dir, messages.EVIDENCE_NAME)
        if name.endswith(kind)
    ]
    return names[: messages.MAX_EVIDENCE_FILES]


def _evidence(run_dir: RunDir, name: str) -> tuple[bytes, bool] | None:
    """Its bytes, and whether a verifier holds it. One that cannot be read is sent empty."""
    for _ in range(20):
        try:
            with open(files.open_regular(run_dir.root, *run_dir.parts, _EVIDENCE, name), "rb") as f:
                alive = bool(messages.HELD_NAME.fullmatch(name)) and is_held(f.fileno())
                if alive or os.fstat(f.fileno()).st_nlink:
                    return f.read(messages.MAX_EVIDENCE_BYTES), alive
        except FileNotFoundError:
            return None
        except OSError:
            break
    return b"", False
