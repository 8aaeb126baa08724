"""One line of a log, made readable. Nothing that it says is hidden."""

import re

from deck.ui.viewer.document import Row, Span, displayed

_SGR = re.compile(r"\x1b\[([0-9;:]{0,64})m")
# Black, white and backgrounds are dropped, like conceal: each can make text unreadable.
_COLOURS = dict(enumerate(("", "red", "green", "yellow", "blue", "magenta", "cyan", "")))


def log_row(line: str) -> Row:
    text, spans = _without_sgr(line) if "\x1b" in line else (line, [])
    if "\r" in (text := text.rstrip("\r")):
        text, spans = _last_frame_first(text)
    return displayed(text, spans, tab=8, code=False)


def _last_frame_first(text: str) -> tuple[str, list[Span]]:
    """A progress bar shows its final state, followed by what a terminal would have erased."""
    last, *earlier = reversed([frame for frame in text.split("\r") if frame])
    text = "  ← ".join([last, *earlier])
    return text, [(len(last), len(text), "muted")]


def _without_sgr(line: str) -> tuple[str, list[Span]]:
    text, *rest = _SGR.split(line)
    spans: list[Span] = []
    colour = weight = ""
    for codes, piece in zip(rest[::2], rest[1::2], strict=True):
        numbers = (int(code or 0) for code in codes.split(";") if ":" not in code)
        for number in numbers:
            if number in (38, 48, 58):  # a palette index or three channels follow
                for _ in range(3 if next(numbers, 0) == 2 else 1):
                    next(numbers, 0)
            if number in (0, 1, 22):
                weight = "strong" if number == 1 else ""
            if number == 0 or number // 10 in (3, 9):
                colour = _COLOURS.get(number % 10, "")
        spans += [(len(text), len(text) + len(piece), look) for look in (colour, weight) if look]
        text += piece
    return text, spans
