"""A change that drops a recorded decision."""

from collections import Counter
from collections.abc import Iterator, Sequence

from deck.core.gaps.texts import Changed, subject_of
from deck.core.merging import Gap
from deck.core.remarks import GUARDED, remarks_in
from deck.core.text import listed


def forgotten(files: Sequence[Changed]) -> Iterator[Gap]:
    after = (remark for file in files for remark in remarks_in(file.path, file.new or ""))
    kept = Counter((remark.tag, wording) for remark in after for wording in remark.wordings)
    lost = []
    for file in files:
        for remark in remarks_in(file.path, file.old or ""):
            kept[remark.tag, remark.text] -= 1
            if remark.tag in GUARDED and kept[remark.tag, remark.text] < 0:
                lost.append((file, remark))
    if lost:
        quoted = [f"@{remark.tag} {remark.text[:100]} ({file.path})" for file, remark in lost]
        yield Gap(
            "decision_dropped",
            "review",
            f"The change removes or rewrites a recorded decision: {listed(quoted, 3)}.",
            claim=f"@{lost[0][1].tag} {lost[0][1].text[:200]}",
            evidence="removed or rewritten",
            path=lost[0][0].path,
            line=lost[0][1].line,
            subject=subject_of(*(file for file, _ in lost)),
        )
