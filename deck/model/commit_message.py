"""Builds the message of a landing, above its trailers, from text that agents wrote.

No line of that text may read as a trailer, or end the message early for `git interpret-trailers`.
"""

import os
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from deck.model.text import clean, count, one_line

MAX_TITLE_CHARS = 200
MAX_BODY_CHARS = 8_000  # of one commit
MAX_MESSAGES_CHARS = 40_000  # of all commits; later ones keep only their subjects
MAX_LISTED_COMMITS = 250
MAX_CO_AUTHORS = 100
CO_AUTHOR = "Co-authored-by"

# The start of a patch, a scissors line, and a trailer that claims an approval or names a person.
_SPECIAL_LINE = re.compile(
    r"^(---|diff -|Index: |\S+ -{24} >8 -{24}$|(Deck-[\w-]*|\w[\w-]*-by)\s*:)",
    re.IGNORECASE | re.MULTILINE,
)
_CO_AUTHOR_LINE = re.compile(rf"^{CO_AUTHOR}:(.*)\n?", re.IGNORECASE | re.MULTILINE)
_PERSON = re.compile(r"([^<>]*)<([^<>\s\\]{1,254})>")
_TRIMMED_BY_GIT = " .,:;\"'\\"


class Person(NamedTuple):
    """An author, with a name and an address that are safe in a commit's header and in a trailer."""

    name: str
    email: str

    def __str__(self) -> str:
        return f"{self.name} <{self.email}>"


class SquashedCommit(NamedTuple):
    """One commit that a squash replaces, as its author wrote it."""

    people: Sequence[str]  # its author, then its co-authors
    subject: str
    body: str = ""


class Squash(NamedTuple):
    """The authors and messages that a squash keeps."""

    people: tuple[Person, ...] = ()  # the first is the author, and the others are co-authors
    messages: tuple[tuple[str, str], ...] = ()  # subject and body, oldest first
    total: int = 0  # of commits, including those past the limits

    @property
    def author(self) -> Person | None:
        return self.people[0] if self.people else None


def commit_title(text: str) -> str:
    """Return `text` as the subject that is signed. A second call changes nothing."""
    title = " ".join(one_line(text).split())[:MAX_TITLE_CHARS].rstrip()
    return f'"{title[: MAX_TITLE_CHARS - 2]}"' if _SPECIAL_LINE.match(title) else title


def parse_person(text: str) -> Person | None:
    """Parse `Name <address>`. Return None if it has no usable address."""
    if not (found := _PERSON.fullmatch(one_line(text[:1000]).strip())):
        return None
    email = found[2].strip(_TRIMMED_BY_GIT)
    name = " ".join(found[1].split())[:100].strip(_TRIMMED_BY_GIT)
    return Person(name or email, email) if email else None


def reviewer_person(reviewer: str) -> Person:
    """Return the git identity of a reviewer, given their name in the policy."""
    return Person(reviewer.partition("@")[0] or reviewer, reviewer)


def identity_env(author: Person, committer: Person) -> dict[str, str]:
    """Return the variables that give git a commit's author and committer, as UTF-8."""
    return {
        f"GIT_{role}_{part}": os.fsdecode(value.encode())
        for role, person in (("AUTHOR", author), ("COMMITTER", committer))
        for part, value in (("NAME", person.name), ("EMAIL", person.email))
    }


def build_squash(commits: Iterable[SquashedCommit], total: int) -> Squash:
    """Collect the people and the cleaned messages of `commits`, which are oldest first."""
    people: dict[str, Person] = {}
    messages, room = [], MAX_MESSAGES_CHARS
    for commit in commits:
        body = commit.body.replace("\r\n", "\n")
        for person in map(parse_person, (*commit.people, *_CO_AUTHOR_LINE.findall(body))):
            if person and len(people) <= MAX_CO_AUTHORS:
                people.setdefault(person.email.casefold(), person)
        body = _CO_AUTHOR_LINE.sub(lambda line: "" if parse_person(line[1]) else line[0], body)
        body = _shortened(body, min(MAX_BODY_CHARS, max(room, 0)))
        room -= len(body)
        messages.append((one_line(commit.subject).strip()[:300] or "(no subject)", body))
    return Squash(tuple(people.values()), tuple(messages[:MAX_LISTED_COMMITS]), total)


def landing_message(title: str, summary: str, squash: Squash | None) -> str:
    """Return the paragraphs above the trailers. `summary` is deck's own line on what landed.

    The co-authors get a paragraph of their own, since a hook accepts only `Deck-*` in the last one.
    """
    if squash is None:
        return f"{title}\n\n{summary}"
    co_authors = "\n".join(f"{CO_AUTHOR}: {each}" for each in squash.people[1:])
    return "\n\n".join(filter(None, (title, *_kept_messages(title, squash), summary, co_authors)))


def _kept_messages(title: str, squash: Squash) -> list[str]:
    """Return the commits' messages as a list, or the body alone of a commit that has the title."""
    if squash.total == 1 and squash.messages:
        subject, body = squash.messages[0]
        if subject == title and not _SPECIAL_LINE.search(body.lstrip()):
            return [body]
    items = [
        "\n".join(
            [f"* {subject}", "", *(f"  {line}".rstrip() for line in body.split("\n"))]
        ).strip()
        for subject, body in squash.messages
    ]
    left_out = squash.total - len(squash.messages)
    return [*items, f"And {count(left_out, 'more commit')}."] if left_out else items


def _shortened(body: str, limit: int) -> str:
    """Clean a body, and cut it to about `limit` characters."""
    lines = clean(body[: limit + 1]).split("\n")
    text = "\n".join(line.rstrip() for line in lines).strip("\n")
    is_whole = len(text) <= limit and not body[limit:].strip()
    return text if is_whole else f"{text[:limit].rstrip()} […]".lstrip(" ")
