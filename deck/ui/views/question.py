"""What a reviewer reads while answering a run, and just before signing the answer."""

from textual.content import Content

from deck.core.runs import Detail, Option, PendingDecision
from deck.ui.views import evidence, gaps
from deck.ui.views.approval import gate_totals
from deck.ui.views.decisions import response_rows, terms
from deck.ui.views.ink import (
    ACCENT,
    MUTED,
    STRONG,
    WARN,
    cell,
    heading,
    ink,
    label,
    line,
    paragraphs,
    prose,
)
from deck.ui.views.overview import cautions

_SECTION = "## "
_TAKEOVER = "This decision is the agent's. Your answer takes it over."


def background(detail: Detail, asked: PendingDecision, option: Option, width: int) -> list[Content]:
    failures = (gate for gate in detail.gates if gate.failed_tests)
    return paragraphs(
        [_task(detail), *prose(asked.prompt, width)],
        terms(option, asked.prompt, width),
        [
            *evidence.gate_table(detail.gates, width),
            *(row for gate in failures for row in evidence.failed_tests(gate, width)),
        ],
        [*gaps.in_brief(detail.gaps, width), *cautions(detail, width)],
        *([heading(title), *_document(text, width)] for title, text in asked.about),
    )


def answer_facts(
    detail: Detail, asked: PendingDecision, option: Option, response: object, width: int
) -> list[Content]:
    chosen = line(label("answer"), ink(option.action, f"bold {ACCENT}"), ink("  "))
    open_gaps = [gap for gap in detail.gaps if gap.is_open]
    return paragraphs(
        [_task(detail)],
        prose(asked.prompt, width) if asked.for_human else prose(_TAKEOVER, width, WARN),
        [
            *prose(option.description, width, MUTED, lead=chosen),
            *([line(label("gates"), gate_totals(detail.gates))] if detail.gates else []),
            *gaps.in_brief(open_gaps, width),
        ],
        response_rows(response, width),
    )


def _task(detail: Detail) -> Content:
    return ink(detail.summary.task or detail.summary.run_id, STRONG)


def _document(text: str, width: int) -> list[Content]:
    """Markdown of headed sections, with each heading set in the margin."""
    lines = [each for each in text.split("\n") if each.strip()]
    titles = [len(each) - len(_SECTION) for each in lines if each.startswith(_SECTION)]
    margin = min(max([11, *titles]), 16) + 2 if titles else 0
    rows: list[Content] = []
    title = ""
    for each, following in zip(lines, [*lines[1:], _SECTION], strict=False):
        name = each.removeprefix(_SECTION)
        # Any other heading stays in the text, so that nothing that is signed goes unshown.
        if name != each and len(name) <= margin - 2 and not following.startswith(_SECTION):
            title = name
        else:
            rows += prose(each, width, lead=cell(ink(title, MUTED), margin))
            title = ""
    return rows
