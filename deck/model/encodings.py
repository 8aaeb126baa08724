"""Decodes text that is not UTF-8, and says where the result could mislead."""

import codecs
import re
from typing import NamedTuple

from deck.model.patch_lines import mostly_text

_UTF8 = "UTF-8"
_WIDE = ("utf_16", "utf_16_le", "utf_16_be", "utf_32", "utf_32_le", "utf_32_be")
# A few accents fit many encodings about equally well, and this one is by far the most common.
_WESTERN, _CHAOS_MARGIN = "cp1252", 0.1
_BOM = "\ufeff"
_WIDE_BOMS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)
_SAMPLE_BYTES = 64 << 10
_ASCII = bytes([*b"\t\n\r", *range(32, 127)])
_NOT_ASCII = bytes([0, *range(128, 256)])
_INVALID_BYTE, _MULTIBYTE = re.compile("[\udc80-\udcff]"), re.compile("[^\0-\x7f\udc80-\udcff]")


class _Side(NamedTuple):
    utf8: bytes
    encoding: str  # as shown; empty for plain ASCII, which most encodings include
    codec: str = ""  # empty if the bytes were left as they are


class Decoding(NamedTuple):
    """How a changed file was decoded."""

    note: str
    faithful: bool  # its lines show every difference, and every byte that is ASCII


def decode_change(old: bytes, new: bytes) -> tuple[bytes, bytes, Decoding] | None:
    """Return both sides of a file as UTF-8. None if they already are, or one is not text."""
    after = _decode(new)
    before = after and _decode(old, after.codec)
    if not (after and before and (before.codec or after.codec)):
        return None
    names = [side.encoding for side in (before, after) if side.encoding]
    is_wide = (before.codec or after.codec).startswith("utf_")
    if len(set(names)) > 1 or (is_wide and len(names) == 1 and old and new):
        change = f"{before.encoding or 'ASCII'} → {after.encoding or 'ASCII'}"
        note = f"Encoding changed, {change}: lines that look the same can differ in their bytes"
        return before.utf8, after.utf8, Decoding(note, faithful=False)
    pairs = ((old, before.utf8), (new, after.utf8))
    faithful = all(_ascii_in(raw) == _ascii_in(decoded) for raw, decoded in pairs)
    note = f"Decoded as {names[0]}{'' if 'BOM' in names[0] else ', which is a guess'}"
    if not faithful:
        note += ". Read as ASCII, its bytes would say something else"
    return before.utf8, after.utf8, Decoding(note, faithful)


def _ascii_in(data: bytes) -> bytes:
    return data.translate(None, _NOT_ASCII)


def _decode(data: bytes, likely: str = "") -> _Side | None:
    """Decode one side, trying the codec `likely` first. Returns None for binary content."""
    sample = data[:_SAMPLE_BYTES]
    if is_wide := not mostly_text(sample):
        if not (sample.startswith(_WIDE_BOMS) or 5 * sample.count(0) > len(sample)):
            return None  # Images and archives are not worth a guess.
    else:
        text = data.decode(errors="surrogateescape")
        if len(_INVALID_BYTE.findall(text)) <= len(_MULTIBYTE.findall(text)):
            return _Side(data, "" if data.isascii() else _UTF8)  # A stray byte stays escaped.
    side = _decode_as(data, likely, is_wide=is_wide)
    side = side or _decode_as(data, _guess(data, is_wide=is_wide), is_wide=is_wide)
    return side or (None if is_wide else _Side(data, "an unknown encoding"))


def _guess(data: bytes, *, is_wide: bool) -> str:
    from charset_normalizer import from_bytes

    # A declaration inside the file is its author's word, so it is not followed.
    matches = from_bytes(
        data, cp_isolation=list(_WIDE) if is_wide else None, preemptive_behaviour=False
    )
    if (best := matches.best()) is None:
        return ""
    if best.encoding in ("utf_16", "utf_32"):
        return best.encoding + ("_le" if data.startswith(codecs.BOM_UTF16_LE) else "_be")
    tied = (each for each in matches if each.chaos <= best.chaos + _CHAOS_MARGIN)
    is_western = best.multi_byte_usage == 0 and any(
        _WESTERN in each.could_be_from_charset for each in tied
    )
    return _WESTERN if is_western else best.encoding


def _decode_as(data: bytes, codec: str, *, is_wide: bool) -> _Side | None:
    """Decode only if encoding gives the same bytes back, so that no two contents look the same."""
    if not codec or is_wide != (codec in _WIDE):
        return None
    try:
        text = data.decode(codec)
        if text.encode(codec) != data or not (is_wide or _ASCII.decode(codec) == _ASCII.decode()):
            return None
    except UnicodeError:
        return None
    has_bom, utf8 = text.startswith(_BOM), text.removeprefix(_BOM).encode()
    # Almost any bytes are valid UTF-16.
    if is_wide and ("\0" in text or not (has_bom or 2 * len(_ascii_in(utf8)) > len(text))):
        return None
    name = codec.upper().replace("_", "-")
    return _Side(utf8, f"{name} with a BOM" if has_bom else name, codec)
