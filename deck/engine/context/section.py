"""One piece of context, and how it is cut to fit a reply."""

import json
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from deck.core.shapes import Json

Item = str | Json
MAX_TEXT = 16_000


@dataclass(frozen=True)
class Section:
    about: str  # what the items are, or why there are none
    items: Sequence[Item] = ()
    rest: str = ""  # how to see what was cut
    most: int = 60  # items
    least: int = 600  # characters that an item's text keeps, before items are dropped instead
    longest: int = MAX_TEXT
    partial: bool = False  # git was stopped, so there may be more than these


def fitted(sections: Mapping[str, Section], room: int) -> Json:
    """Each gets an equal share of `room`, in characters of JSON, and passes on what it leaves."""
    whole = {name: _cut(each, each.most, each.longest) for name, each in sections.items()}
    names = sorted(sections, key=lambda name: _size(whole[name]))
    for done, name in enumerate(names):
        share = room // (len(names) - done) - _size({name: 0})
        if _size(whole[name]) > share:
            whole[name] = _within(sections[name], share)
        room -= _size({name: whole[name]})
    return whole


def _within(section: Section, room: int) -> Json:
    """Long texts give way first, so that one big file does not push out ten small ones."""
    counts, lengths = range(1, section.most + 1), range(section.least + 1, section.longest)
    most = bisect_right(counts, room, key=lambda n: _size(_cut(section, n, section.least)))
    more = bisect_right(lengths, room, key=lambda n: _size(_cut(section, most, n)))
    return _cut(section, most, section.least + more)


def _cut(section: Section, most: int, length: int) -> Json:
    first = list(section.items[:most])
    items = [_shortened(item, length) for item in first]
    said = [
        section.partial and "There was too much to read, so there may be more.",
        len(items) < len(section.items) and f"These are {len(items)} of {len(section.items)}.",
        items != first and "Long texts are shortened.",
    ]
    shown: Json = {"about": section.about, "items": items}
    if any(said):
        shown["cut"] = " ".join(each for each in (*said, section.rest) if each)
    return shown


def _shortened(item: Item, length: int) -> Item:
    if isinstance(item, dict) and len(item.get("text", "")) > length:
        return {**item, "text": item["text"][:length] + "…"}
    if isinstance(item, dict) and len(item.get("logEnd", "")) > length:
        return {**item, "logEnd": "…" + item["logEnd"][-length:]}
    return item


def _size(value: object) -> int:
    return len(json.dumps(value))
