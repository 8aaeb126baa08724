"""The trust view's tables. No rate stands without its count."""

from collections.abc import Sequence

from textual.content import Content

from deck.core.text import count
from deck.core.trust import Band, Fate, Rate, Trust
from deck.ui.views.ink import (
    ACCENT,
    BAD,
    MUTED,
    RULE,
    WARN,
    cell,
    heading,
    ink,
    label,
    line,
    paragraphs,
    prose,
)

_RATE, _BAR = 15, 12
_FATES: tuple[Fate, ...] = ("gap", "sent back", "failed")
_COUNTED = (
    "A gap counts even once it is corrected or acknowledged. Hints do not count."
    " An agent's name is its own word."
)


def progress(done: int, total: int, width: int) -> list[Content]:
    if not total:
        return [ink("◐ Reading the runs…", ACCENT)]
    return [
        ink(f"◐ Reading run {done + 1} of {total}…", ACCENT),
        _bar(done / total, min(width, 40), ACCENT),
    ]


def page(trust: Trust, width: int) -> list[Content]:
    left_out = f" Left out as view-only or not yet checked: {trust.left_out}." * bool(
        trust.left_out
    )
    if not trust.runs:
        return prose(f"deck has checked no run yet.{left_out}", width, MUTED)
    longest = max(len(rate.name) for rates in trust.rates.values() for rate in rates)
    names = min(max(longest, 12), max(width // 4, 12)) + 2
    return paragraphs(
        *(_rates(by, rates, names, width) for by, rates in trust.rates.items()),
        _confidence(trust, names, width),
        prose(f"{count(trust.runs, 'run')}.{left_out} {_COUNTED}", width, MUTED),
    )


def _rates(by: str, rates: Sequence[Rate], names: int, width: int) -> list[Content]:
    bar = _BAR if width >= names + 2 * _RATE + _BAR + 22 else 0
    head = line(
        cell(heading(f"By {by}"), names),
        label("with a gap", _RATE + bar),
        label("blocking", _RATE),
        ink("most often", MUTED),
    )
    rows = [
        line(
            cell(cell(ink(rate.name), names - 2), names),
            cell(_bar(rate.with_gap / rate.runs, _BAR - 1, WARN), bar),
            _share(rate.with_gap, rate.runs, WARN),
            _share(rate.with_blocking, rate.runs, BAD),
            ink(rate.commonest or "", MUTED),
        )
        for rate in rates
    ]
    return [head, *rows]


def _confidence(trust: Trust, names: int, width: int) -> list[Content]:
    waiting = f"Stated, with no outcome yet: {count(trust.undecided, 'run')}."
    note = prose(waiting, width, MUTED) if trust.undecided else []
    if not trust.bands:
        return [heading("Confidence"), *(note or [ink("No agent has stated one yet.", MUTED)])]
    head = line(
        cell(heading("Confidence"), names),
        label("stated", 8),
        label("ended clean", _RATE),
        ink("the others", MUTED),
    )
    return [head, *(_band(band, names) for band in trust.bands), *note]


def _band(band: Band, names: int) -> Content:
    others = ", ".join(f"{fate} {band.fates[fate]}" for fate in _FATES if band.fates.get(fate))
    return line(
        cell(ink(band.name), names),
        cell(ink(f"{band.stated:>4.0%}"), 8),
        _share(band.fates.get("clean", 0), band.runs, ""),
        ink(others, MUTED),
    )


def _share(part: int, whole: int, style: str) -> Content:
    """Only none is 0%, and only all is 100%."""
    percent = round(100 * part / whole)
    percent = min(max(percent, 1), 99) if 0 < part < whole else percent
    text = line(ink(f"{percent:>3}%", style if part else MUTED), ink(f" {part}/{whole}", MUTED))
    return cell(text, _RATE)


def _bar(share: float, width: int, style: str) -> Content:
    filled = round(share * width)
    return line(ink("━" * filled, style), ink("─" * (width - filled), RULE))
