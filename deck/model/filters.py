"""The queue's filter language. Any text is valid: an unknown term is searched for, with a hint."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple, get_args

from deck.model.diagnostics import Diagnostic, unknown_name
from deck.model.runs import Need, Summary

SAVED = "@"

# A quote that is still open runs to the end, since the queue is filtered on every key press.
_TERM = re.compile(r'(?P<sign>[-!]?)(?P<field>[^\W\d_]+:|@)?(?P<value>(?:"[^"]*"?|[^\s"])*)')
_VALUE = re.compile(r'(?:"[^"]*"?|[^,"])+')
_QUOTES = str.maketrans("“”„", '"""')


def _host_of(run: Summary) -> str:
    host, colon, _ = run.source.partition("/")[0].rpartition(":")
    return host if colon else "local"


# Fields that match by substring.
_TEXTS: Mapping[str, Callable[[Summary], str | None]] = {
    "repo": lambda run: run.repo,
    "host": _host_of,
    "mode": lambda run: run.mode,
    "procedure": lambda run: run.procedure,
    "state": lambda run: run.state,
}
_TRAITS: Mapping[str, Callable[[Summary], bool]] = {
    "open": lambda run: run.waiting_on is not None,
    "human": lambda run: run.waiting_on == "human" or run.prompt is not None,
    "session": lambda run: run.session is not None,
    "request": lambda run: run.is_request,
    "draft": lambda run: run.draft,
    "stale": lambda run: run.stale,
    "archived": lambda run: run.archived,
    "problem": lambda _: False,
}
FIELDS = (*_TEXTS, "is", "label", "author")
KINDS = (*get_args(Need), *_TRAITS, "pr", "fork")  # The last two are tags.


class FilterTerm(NamedTuple):
    """One term of a filter, such as `repo:a,b`, `-word` or `@saved`."""

    field: str  # empty for a word or a phrase
    values: tuple[str, ...]  # any one will do
    negated: bool = False
    saved: "Filter | None" = None

    def fits(self, row: Summary | Diagnostic) -> bool:
        if self.saved:
            return self.saved.fits(row) != self.negated
        return any(_matches(row, self.field, value) for value in self.values) != self.negated


class Filter(NamedTuple):
    """Terms that must all match, and hints about those that were not understood."""

    terms: tuple[FilterTerm, ...] = ()
    hints: tuple[Diagnostic, ...] = ()

    def fits(self, row: Summary | Diagnostic) -> bool:
        return all(term.fits(row) for term in self.terms)

    @property
    def opens_archive(self) -> bool:
        """Whether the filter asks for archived runs, which are otherwise hidden."""
        return any(
            term.saved.opens_archive
            if term.saved
            else term.field == "is" and "archived" in term.values
            for term in self.terms
            if not term.negated
        )


def parse_filter(text: str, saved: Mapping[str, str] | None = None) -> Filter:
    """Parse a filter. `saved` has the text of each `@name`, which cannot name another."""
    known = {name.casefold(): each for name, each in (saved or {}).items()}
    hints: list[Diagnostic] = []
    terms = tuple(_terms(text.translate(_QUOTES).casefold(), known, hints))
    return Filter(terms, tuple(dict.fromkeys(hints)))


def _terms(text: str, saved: Mapping[str, str], hints: list[Diagnostic]) -> Iterator[FilterTerm]:
    for match in _TERM.finditer(text):
        negated, prefix, written = bool(match["sign"]), match["field"] or "", match["value"]
        field, plain = prefix.removesuffix(":"), written.replace('"', "")
        values = tuple(filter(None, (each.replace('"', "") for each in _VALUE.findall(written))))
        if field == SAVED and plain in saved:
            yield FilterTerm(SAVED, (plain,), negated, parse_filter(saved[plain]))
        elif field in FIELDS:
            unknown = [each for each in values if field == "is" and each not in KINDS]
            hints += [_hint("kind of row", f"is:{each}", "is:{}", KINDS) for each in unknown]
            if values or field in ("label", "author"):
                yield FilterTerm(field, values or ("",), negated)
        elif (prefix, written) == ("", "archived"):
            yield FilterTerm("is", (written,), negated)
        elif prefix or plain:
            if field == SAVED:
                hints.append(_hint("saved filter", prefix + plain, "@{}", tuple(saved)))
            elif field:
                hints.append(_hint("field", prefix, "{}:", FIELDS))
            yield FilterTerm("", (prefix + plain,), negated)


def _hint(noun: str, name: str, form: str, known: tuple[str, ...]) -> Diagnostic:
    diagnostic = unknown_name("bad_filter", "", noun, name[:60], map(form.format, known))
    return replace(diagnostic, severity="warning")


def _matches(row: Summary | Diagnostic, field: str, value: str) -> bool:
    if isinstance(row, Diagnostic):
        return (
            (field, value) == ("is", "problem") if field else value in f"problem {row}".casefold()
        )
    if not field:
        return value in _searchable(row)
    if field in _TEXTS:
        return value in (_TEXTS[field](row) or "").casefold()
    if field == "is" and (value == row.need or (value in _TRAITS and _TRAITS[value](row))):
        return True
    # A tag must match whole, with `-` for a space. A field alone matches any of its tags.
    tags = (_dashed(tag.casefold()) for tag in row.tags)
    wanted = f"{field}:{_dashed(value)}"
    return any(tag == wanted if value else tag.startswith(wanted) for tag in tags)


def _dashed(text: str) -> str:
    return "-".join(text.split())


def _searchable(run: Summary) -> str:
    fields = (run.need, run.state, run.repo, run.task, run.note, run.mode, run.procedure)
    names = (run.agent, run.branch, run.run_id, "draft" * run.draft)
    session = (run.session.state, run.session.text) if run.session else ()
    return "\n".join(filter(None, (*fields, *names, *session))).casefold()
