"""A log of any size as a document: a sparse index of blocks, and a few of them in memory."""

import io
import os
import threading
from bisect import bisect_right
from collections.abc import Callable
from typing import BinaryIO, NamedTuple

from textual.cache import LRUCache

from deck.core.patch import whole_characters
from deck.ui.viewer.document import Document, Row, byte_size, joined
from deck.ui.viewer.log_line import log_row

BLOCK_BYTES = 16 << 10  # a longer line takes several rows
MOST_BYTES = 2 << 30


class Block(NamedTuple):
    start: int = 0
    end: int = 0
    row: int = 0
    rows: int = 0
    line: int = 1
    continued: bool = False  # its first row is a later piece of a long line


def stamp_of(file: BinaryIO) -> tuple[int, ...]:
    """Differs once the file has been written or replaced."""
    if isinstance(file, io.BytesIO):
        return (0,)
    status = os.fstat(file.fileno())
    return status.st_ino, status.st_size, status.st_mtime_ns


class LogFile(Document):
    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._inode = stamp_of(file)[0]
        self._reading, self._indexing = threading.Lock(), threading.Lock()
        # The last block is the file's end: it may be empty, and is read again when the file grows.
        self._blocks = [Block()]
        self._ending = b""
        self._trouble = ""
        self._pages: LRUCache[Block, list[str]] = LRUCache(16)
        self._cleaned: LRUCache[str, Row] = LRUCache(256)
        self._index_a_block()

    @property
    def height(self) -> int:
        last = self._blocks[-1]
        return last.row + last.rows + bool(self._trouble)

    def row(self, index: int) -> Row:
        block = self._block_at(index)
        if (lines := self._pages.get(block)) is None:
            lines = self._pages[block] = self._lines(block)
        if (inside := index - block.row) >= len(lines):
            return joined([(self._trouble, "yellow")])
        if (row := self._cleaned.get(lines[inside])) is None:
            row = self._cleaned[lines[inside]] = log_row(lines[inside])
        number = "↪" if block.continued and not inside else block.line + inside
        width = max(len(str(self.height)), 3)
        return row._replace(gutter=((f" {number:>{width}}  ", "muted"),))

    def texts_around(self, index: int) -> tuple[int, list[str]]:
        block = self._block_at(index)
        return block.row, [log_row(line).text for line in self._lines(block)]

    def catch_up(self, cancelled: Callable[[], bool] = lambda: False) -> None:
        with self._indexing:
            while not self._index_a_block() and not cancelled():
                pass

    def is_start_of(self, file: BinaryIO) -> bool:
        """Whether `file` is this file, with something added to it."""
        with self._reading:
            end, ending = self._blocks[-1].end, self._ending
        file.seek(end - len(ending))
        grown = file.read(len(ending)) == ending and bool(file.read(1))
        file.seek(0)
        return grown and stamp_of(file)[0] == self._inode

    def close(self) -> None:
        with self._reading:
            self._file.close()

    def _index_a_block(self) -> bool:
        """True at the end of the file."""
        last = self._blocks[-1]
        if last.start >= MOST_BYTES:
            self._trouble = f"Only the first {byte_size(last.start)} of this file are shown."
            return True
        data = self._read(last.start, BLOCK_BYTES)
        if not (at_end := len(data) < BLOCK_BYTES):
            data = data[: data.rfind(b"\n") + 1] or whole_characters(data)
        lines, unfinished = data.count(b"\n"), data[-1:] not in (b"", b"\n")
        end, rows = last.start + len(data), lines + unfinished
        blocks = [last._replace(end=end, rows=rows)]
        if not at_end:
            blocks.append(Block(end, end, last.row + rows, 0, last.line + lines, unfinished))
        with self._reading:
            self._blocks[-1:] = blocks
            self._ending = data[-256:] or self._ending
        return at_end

    def _block_at(self, index: int) -> Block:
        return self._blocks[bisect_right(self._blocks, index, key=lambda block: block.row) - 1]

    def _lines(self, block: Block) -> list[str]:
        data = self._read(block.start, block.end - block.start)
        return data.decode(errors="surrogateescape").split("\n")[: block.rows]

    def _read(self, start: int, size: int) -> bytes:
        with self._reading:
            if self._file.closed:
                return b""
            if isinstance(self._file, io.BytesIO):
                self._file.seek(start)
                return self._file.read(size)
            try:
                return os.pread(self._file.fileno(), size, start)
            except OSError as cause:
                self._trouble = f"The rest cannot be read: {cause.strerror}."
                return b""
