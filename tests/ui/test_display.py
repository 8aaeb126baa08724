"""Sending only what differs must leave the terminal as Textual's own frames would."""

import random

import pyte
import pytest
from rich.console import Console
from rich.segment import Segment
from rich.style import Style
from textual._compositor import ChopsUpdate, LayoutUpdate
from textual.geometry import Region
from textual.strip import Strip

from deck.ui.display import Display

LEFT, RIGHT, HEIGHT = 30, 20, 14
STYLES = ["", "bold", "red", "#8090a0 on #101010", "bold underline on blue", "reverse #ff8800"]
WORDS = ["merge", "◆", "Fix rounding", "  ", "déjà vu", "3/3 ✓", "────", "x", "CSV export"]


class Twins:
    """One terminal that gets Textual's frames, and one that gets the display's."""

    def __init__(self, colours):
        self.console, self.display = Console(color_system=colours, force_terminal=True), Display()
        self.screens = [pyte.Screen(LEFT + RIGHT, HEIGHT) for _ in range(2)]
        self.streams = [pyte.Stream(screen) for screen in self.screens]

    def show(self, update):
        plain, sent = update.render_segments(self.console), self.display.send(update, self.console)
        for stream, text in zip(self.streams, (plain, sent), strict=True):
            stream.feed("\x1b[?7l" + text)
        wanted, shown = (
            [[screen.buffer[y][x] for x in range(LEFT + RIGHT)] for y in range(HEIGHT)]
            for screen in self.screens
        )
        assert shown == wanted
        return sent


def strip(rng, width, words=WORDS):
    # A parsed style is shared, and keeps the codes of the first terminal that it was drawn on.
    styles = [Style.parse.__wrapped__(Style, rng.choice(STYLES)) for _ in range(6)]
    segments = [Segment(rng.choice(words), style) for style in styles]
    return Strip(segments).adjust_cell_length(width, Style())


def whole(left, right):
    lines = [list(pair) for pair in zip(left, right, strict=True)]
    return LayoutUpdate(lines, Region(0, 0, LEFT + RIGHT, HEIGHT))


def part(left, right, rows, start, end):
    chops = [{0: one, LEFT: other} for one, other in zip(left, right, strict=True)]
    return ChopsUpdate(chops, [(y, start, end) for y in rows], [[LEFT, LEFT + RIGHT]] * HEIGHT)


@pytest.mark.parametrize("colours", ["truecolor", "256", "standard"])
@pytest.mark.parametrize(
    "words", [WORDS, [*WORDS * 8, "請求書", "e\u0301"]], ids=["narrow", "wide"]
)
def test_any_run_of_frames_leaves_the_same_screen(colours, words):
    rng, twins = random.Random(colours), Twins(colours)
    rows = [strip(rng, LEFT, words) for _ in range(400)]
    right = [
        strip(rng, RIGHT * (y % 5 == 0), words).extend_cell_length(RIGHT) for y in range(HEIGHT)
    ]
    top = 200
    twins.show(whole(rows[top : top + HEIGHT], right))
    for _ in range(60):
        top += rng.choice([0, 1, -1, 1, 2, -3, 9])
        rows[top + rng.randrange(HEIGHT)] = strip(rng, LEFT, words)
        right[rng.randrange(HEIGHT)] = strip(rng, RIGHT, words)
        lines = range(rng.choice([0, 1, 2]), rng.choice([3, HEIGHT - 1, HEIGHT]))
        span = rng.choice([(0, LEFT), (0, LEFT), (0, 11), (LEFT, LEFT + 7), (0, LEFT + RIGHT)])
        twins.show(part(rows[top : top + HEIGHT], right, lines, *span))


@pytest.mark.parametrize("by", [1, -1])
def test_a_scrolled_list_costs_about_one_row(by):
    rng, twins = random.Random(1), Twins("truecolor")
    rows, blank = [strip(rng, LEFT) for _ in range(40)], [Strip.blank(RIGHT)] * HEIGHT
    first = twins.show(whole(rows[5 : 5 + HEIGHT], blank))
    scrolled = part(rows[5 + by : 5 + by + HEIGHT], blank, range(HEIGHT), 0, LEFT)

    assert len(twins.show(scrolled)) < 2 * len(first) / HEIGHT
    assert twins.show(scrolled) == ""


def test_a_full_frame_covers_what_another_program_wrote():
    rng, twins = random.Random(2), Twins("truecolor")
    frame = whole([strip(rng, LEFT) for _ in range(HEIGHT)], [Strip.blank(RIGHT)] * HEIGHT)
    twins.show(frame)
    twins.streams[1].feed("\x1b[5;1HBroadcast message")

    twins.show(frame)

    assert "Broadcast" not in "".join(twins.screens[1].display)


@pytest.mark.parametrize("full", [True, False])
def test_a_line_that_the_terminal_draws_narrower_keeps_nothing_of_the_last(full):
    console, display, screen = Console(), Display(), pyte.Screen(LEFT + RIGHT, HEIGHT)
    old = [Strip([Segment("x" * width)]) for width in (LEFT, RIGHT)]
    # Textual has counted two cells for each, and this terminal gives them one.
    new = [Strip([Segment("Ա" * (width // 2))], width) for width in (LEFT, RIGHT)]
    left, right = ([each] * HEIGHT for each in new)
    second = whole(left, right) if full else part(left, right, range(HEIGHT), 0, LEFT + RIGHT)

    for update in (whole(*([each] * HEIGHT for each in old)), second):
        pyte.Stream(screen).feed("\x1b[?7l" + display.send(update, console))

    assert "x" not in "".join(screen.display)
