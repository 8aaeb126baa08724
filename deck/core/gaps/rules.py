"""Changes to what governs a merge, or to what a reader of the diff gets to see."""

import re
from collections.abc import Iterator, Sequence

from deck.core.gaps.results import matching
from deck.core.gaps.texts import Changed, subject_of
from deck.core.merging import Gap
from deck.core.text import listed

APPROVAL_WORDS = r"^(Deck-[A-Za-z]+|Approved-by):"  # in a commit's message
_ATTRIBUTES = re.compile(r"(^|/)\.gitattributes$")
_HIDES = re.compile(r"[^#].*\s(-diff|binary|linguist-generated(=true)?)(\s|$)")
_MAX_ATTRIBUTES = 200


def rules_changed(files: Sequence[Changed]) -> Iterator[Gap]:
    if files:
        paths = listed([file.path for file in files])
        yield Gap(
            "rules_changed",
            "review",
            f"The change edits the rules that check it: {paths}. They apply once it has landed.",
            evidence=f"edits {paths}",
            path=files[0].path,
            line=files[0].first_difference,
            subject=subject_of(*files),
        )


def hidden_edits(files: Sequence[Changed]) -> Iterator[Gap]:
    """deck's own diff ignores attributes. Other tools obey them."""
    hidden: dict[str, Changed] = {}
    hiding = []
    for file in [each for each in files if _ATTRIBUTES.search(each.path)][:_MAX_ATTRIBUTES]:
        lines = [line.text for line in file.added if _HIDES.match(line.text)][:_MAX_ATTRIBUTES]
        names = [line.split()[0].strip('"') for line in lines]
        folder = file.path.removesuffix(".gitattributes")
        below = {
            each.path.removeprefix(folder): each
            for each in (files if names else ())
            if each.path.startswith(folder) and each is not file and each.old != each.new
            if None not in (each.old, each.new)
        }
        # One by one, since git passes over a pattern that it cannot use.
        for name in names:
            for path in sorted(matching(below, [name if "/" in name else f"**/{name}"])):
                hidden[folder + path] = below.pop(path)
                hiding.append(file.path)
    if hidden:
        paths = listed(list(hidden))
        yield Gap(
            "edit_hidden",
            "review",
            f"{hiding[0]} now hides the edit to {paths} from git's diff. deck shows it.",
            claim="binary or generated",
            evidence=f"text edited in {paths}",
            path=next(iter(hidden)),
            subject=subject_of(*hidden.values()),
        )


def invented_approvals(commits: Sequence[str], void_answers: int) -> Iterator[Gap]:
    places = [f"the message of {commit[:7]}" for commit in commits]
    places += ["the run's journal"] if void_answers else []
    if places:
        yield Gap(
            "approval_invented",
            "review",
            f"An approval that no reviewer signed stands in {listed(places)}. It is void.",
            claim="approved",
            evidence="no reviewer's signature",
            subject=str(void_answers),
        )
