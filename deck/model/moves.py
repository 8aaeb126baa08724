"""Finds the blocks of lines that a change moved, and the edits inside them.

`git diff --color-moved` does not say where a block came from, and ends a block at an edit. This
uses git's threshold for what counts as a block, and pairs the lines.
"""

import difflib
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from typing import NamedTuple

_MIN_ALPHANUMERIC = 20  # as in git
_MIN_LINES = 3
_MAX_CANDIDATES = 20  # places to try for a line that is common
_MAX_COMPARED = 400  # bytes; comparing takes more than linear time
_SKIPS = sorted(product(range(4), repeat=2), key=lambda skip: (sum(skip), abs(skip[0] - skip[1])))


class LineId(NamedTuple):
    """A line of one side of a diff."""

    file: int
    number: int

    def plus(self, lines: int) -> "LineId":
        return LineId(self.file, self.number + lines)


class ChangedLine(NamedTuple):
    """An added or a removed line."""

    data: bytes
    run: int  # the same for lines with no context between them, which replace each other


class MovedBlock(NamedTuple):
    """Lines that were removed in one place and added in another."""

    source: LineId
    target: LineId
    lines: int
    edited: int  # lines that were changed, added or dropped, apart from the block's shift
    shift: int  # how much deeper most of its lines are indented; negative for shallower


class MovedLine(NamedTuple):
    """A line of a moved block, with its text at the other end of the move."""

    block: MovedBlock
    other: bytes
    is_edited: bool  # it differs by more than the block's shift


class Moves(NamedTuple):
    """The moved lines of a diff, on each side."""

    removed: Mapping[LineId, MovedLine]
    added: Mapping[LineId, MovedLine]


Pair = tuple[LineId, LineId]


def find_moves(removed: Mapping[LineId, ChangedLine], added: Mapping[LineId, ChangedLine]) -> Moves:
    """Pair the added lines with the removed lines that they were moved from."""
    matcher = _Matcher(removed, added)
    sources: dict[LineId, MovedLine] = {}
    targets: dict[LineId, MovedLine] = {}
    for pairs in matcher.blocks():
        texts = [(removed[old].data, added[new].data) for old, new in pairs]
        (source, target), (last_source, last_target) = pairs[0], pairs[-1]
        lines = last_target.number - target.number + 1
        unpaired = lines + last_source.number - source.number + 1 - 2 * len(pairs)
        shifts = Counter(_indent(new) - _indent(old) for old, new in texts if new.strip())
        shift = shifts.most_common(1)[0][0]
        edits = [not _is_shifted(old, new, shift) for old, new in texts]
        block = MovedBlock(source, target, lines, unpaired + sum(edits), shift)
        for (old, new), (old_text, new_text), is_edited in zip(pairs, texts, edits, strict=True):
            sources[old] = MovedLine(block, new_text, is_edited)
            targets[new] = MovedLine(block, old_text, is_edited)
    return Moves(sources, targets)


def _indent(line: bytes) -> int:
    return len(line) - len(line.lstrip(b" \t"))


def _is_shifted(old: bytes, new: bytes, shift: int) -> bool:
    """Whether two lines are the same, apart from `shift` characters of indentation."""
    if not shift or not (old.strip() or new.strip()):
        return old == new
    return old.lstrip(b" \t") == new.lstrip(b" \t") and _indent(new) - _indent(old) == shift


class _Matcher:
    """Grows blocks from equal lines. A line that is in a block leaves `_old` or `_new`."""

    def __init__(
        self, removed: Mapping[LineId, ChangedLine], added: Mapping[LineId, ChangedLine]
    ) -> None:
        self._removed, self._added = removed, added
        self._old = {at: line.data.strip() for at, line in removed.items()}
        self._new = {at: line.data.strip() for at, line in added.items()}
        self._by_text: dict[bytes, list[LineId]] = defaultdict(list)
        for at, text in self._old.items():
            if text and len(self._by_text[text]) < _MAX_CANDIDATES:
                self._by_text[text].append(at)

    def blocks(self) -> Iterator[list[Pair]]:
        for new in self._added:
            if not (seed := self._longest_run(new)):
                continue
            pairs = [*reversed([*self._grown(seed[0], -1)]), *seed, *self._grown(seed[-1], 1)]
            if sum(bool(self._new[each]) for _, each in pairs) >= _MIN_LINES:
                for source, target in pairs:
                    del self._old[source], self._new[target]
                yield pairs

    def _longest_run(self, new: LineId) -> list[Pair]:
        """Return the longest run of equal lines that starts at `new`, if it has enough in it."""
        candidates = self._by_text.get(self._new.get(new, b""), ())
        elsewhere = (old for old in candidates if self._removed[old].run != self._added[new].run)
        run = max((self._equal_run(old, new) for old in elsewhere), key=len, default=[])
        text = b"".join(self._new[each] for _, each in run).decode(errors="replace")
        return run if sum(map(str.isalnum, text)) >= _MIN_ALPHANUMERIC else []

    def _equal_run(self, old: LineId, new: LineId) -> list[Pair]:
        run = []
        while old in self._old and self._old[old] == self._new.get(new):
            run.append((old, new))
            old, new = old.plus(1), new.plus(1)
        return run

    def _grown(self, edge: Pair, step: int) -> Iterator[Pair]:
        """Yield the pairs that continue a block beyond `edge`, across small edits."""
        while pairs := self._next_pairs(edge, step):
            yield from pairs
            edge = pairs[-1]

    def _next_pairs(self, edge: Pair, step: int) -> Sequence[Pair]:
        olds, news = _ahead(self._old, edge[0], step), _ahead(self._new, edge[1], step)
        for old, new in _SKIPS:
            if old < len(olds) and new < len(news):
                text = self._old[olds[old]]
                # A blank line or a bracket is too common to show that the block goes on.
                if text == self._new[news[new]] and (len(text) > 3 or old == new == 0):
                    between = zip(olds[:old], news[:new], strict=False)
                    edited = [pair for pair in between if self._similarity(pair) >= 0.5]
                    return [*edited, (olds[old], news[new])]
        nearest = zip(olds[:1], news[:1], strict=False)
        return [pair for pair in nearest if self._similarity(pair) >= 0.75]

    def _similarity(self, pair: Pair) -> float:
        old, new = self._old[pair[0]][:_MAX_COMPARED], self._new[pair[1]][:_MAX_COMPARED]
        return difflib.SequenceMatcher(None, old, new).ratio()


def _ahead(lines: Mapping[LineId, bytes], start: LineId, step: int) -> list[LineId]:
    """Return the next few lines after `start`, up to the first that is not in `lines`."""
    ahead: list[LineId] = []
    while len(ahead) <= _SKIPS[-1][0] and (start := start.plus(step)) in lines:
        ahead.append(start)
    return ahead
