"""Stand-ins for a terminal that cannot show Unicode. Each fills the cells of what it replaces."""

import unicodedata

_GLYPHS = {
    "-": "─━–—−╴╶",
    "|": "│┃‖▏▕▎▊",
    "+": "╭╮╰╯┌┐└┘├┤┬┴┼✓",
    ">": "▌▶›→↪",
    "<": "‹←",
    "^": "↑",
    "v": "↓",
    ".": "·…⋯",
    "*": "◆●•",
    "o": "○◇◐□",
    "!": "▲△",
    "#": "■█≠",
    "x": "✗×⊘",
    "~": "↻",
    '"': "“”",
    "'": "\u2018\u2019",
    " ": "▁▂▃▄▅▆▇▔▀\xa0",
}
_STAND_INS = {glyph: plain for plain, glyphs in _GLYPHS.items() for glyph in glyphs}


def in_ascii(fault: UnicodeError) -> tuple[str, int]:
    """An error handler for `codecs`."""
    if not isinstance(fault, UnicodeEncodeError):
        raise fault
    return "".join(map(_stand_in, fault.object[fault.start : fault.end])), fault.end


def _stand_in(character: str) -> str:
    """A foreign letter never becomes a Latin one: two names must not come to look the same."""
    if plain := _STAND_INS.get(character):
        return plain
    if unicodedata.category(character) in ("Mn", "Me", "Cf"):
        return ""
    return "??" if unicodedata.east_asian_width(character) in "WF" else "?"
