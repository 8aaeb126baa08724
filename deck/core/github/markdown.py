"""Keeps foreign text from acting on GitHub: no mention, reference, closing keyword or image."""

import re

from deck.core.text import clean

_MOST = 30_000  # With its fences, this stays within GitHub's 65,536.


def as_text(text: str) -> str:
    """A code block whose fence is longer than any that the text could close it with."""
    text = clean(text.replace("\r\n", "\n")).strip("\n")
    if not text.strip():
        return ""
    # Some Markdown parsers count a fence only up to 255.
    text = re.sub(r"`{80}(?=`)", r"\g<0> ", text)
    if len(text) > _MOST:
        text = f"{text[:_MOST]}… [{len(text) - _MOST} more characters]"
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall(r"`+", text))])
    return f"{fence}text\n{text}\n{fence}"
