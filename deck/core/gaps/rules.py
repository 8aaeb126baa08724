"""Changes to what governs a merge, or to what a reader of the diff gets to see."""

import re
from collections.abc import Iterator, Sequence

from deck.core.gaps.results import matching
from deck.core.gaps.texts import Changed, subject_of
from deck.core.merging import Gap
from deck.core.text import listed

APPROVAL_WORDS = r"^(Deck-[A-Za-z]+|Approved-by):"  # in a commit's message
_HIDES = re.compile(r"\s(-diff|binary|diff=\S+|linguist-generated(=true)?)(\s|$)")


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
    texts = [file.path for file in files if file.added or file.removed]
    for file in files:
        folder, _, name = file.path.rpartition("/")
        prefix = f"{folder}/" if folder else ""
        below = [path.removeprefix(prefix) for path in texts if path.startswith(prefix)]
        for line in file.added if name == ".gitattributes" else ():
            hides = _HIDES.search(line.text)
            if (
                not hides
                or line.text.startswith("#")
                or re.search(r"diff=(python|go|rust)", hides[1])
            ):
                continue
            pattern = line.text.split()[0].strip('"')
            if hidden := sorted(matching(below, [pattern if "/" in pattern else f"**/{pattern}"])):
                paths = listed([prefix + path for path in hidden])
                yield Gap(
                    "edit_hidden",
                    "review",
                    f"{file.path} now hides the edit to {paths} from git's diff. deck shows it.",
                    claim="binary or generated",
                    evidence=f"text edited in {paths}",
                    path=prefix + hidden[0],
                    subject=subject_of(
                        *(each for each in files if each.path.removeprefix(prefix) in hidden)
                    ),
                )
                return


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
