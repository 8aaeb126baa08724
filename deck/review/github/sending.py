"""Lands a signed approval on GitHub: store it, write down the intent, merge once, and compare."""

import contextlib
import time
from collections.abc import Callable

from deck.assess.github.approvals import REFS, read_approvals
from deck.assess.github.forge import GitHub
from deck.assess.github.intents import Intent
from deck.assess.github.matching import Matches
from deck.assess.survey import Judged, Survey
from deck.assess.verdicts import Entry
from deck.core.board import Outcome
from deck.core.diagnostics import DeckError, error
from deck.core.github.records import MergeResult
from deck.core.merging import Method, PullView
from deck.github.merging import approve, merge
from deck.github.outcomes import settle
from deck.github.replies import GitHubError
from deck.review.push import push

_NOTHING = "Nothing was merged."
_FOLLOWING = "deck keeps reading until it knows, and sends nothing again."
_PAUSES = (0.2, 0.5, 1.0, 2.0)  # between looks at a merge that GitHub runs in the background


def verdict_on(judged: Judged, approval: str) -> Entry:
    forge, mirror = judged.reading.forge, judged.reading.project.mirror
    github, target = forge.github, judged.assessment.candidate.target
    assert github
    matches = Matches(
        mirror, forge.root, forge.policy_commit, fresh=True, github=github, listing=forge.listing
    )
    verdicts = (matches.on_approval(each, target) for each in read_approvals(mirror, [approval]))
    return next(verdicts, Entry(approval, target, False, reason="it is not shaped like one"))


def send(
    survey: Survey, judged: Judged, approval: str, method: Method, step: Callable[[str], None]
) -> Outcome:
    github, view, what = judged.reading.forge.github, judged.assessment.pull, judged.assessment
    assert github
    assert view
    intent = Intent(view.record, what.candidate.base or "", approval, time.time())
    try:
        client = github.client()
        step("Storing the approval on GitHub.")
        _store(judged, approval)
        github.intents.begin(intent)
    except DeckError as cause:
        return Outcome("refused", f"{cause.diagnostic.advice} {_NOTHING}")
    try:
        _review(github, view, approval)
    except DeckError as cause:
        github.intents.update(intent.after(MergeResult("refused", "")))
        failed = f"The approving review was not posted. {cause.diagnostic.advice}"
        return Outcome("refused", f"{failed} {_NOTHING}")
    step(f"Asking GitHub to merge #{view.record.number}.")
    sent = merge(client, view.record, method, queue=view.queue)
    github.intents.update(intent.after(sent))
    step("Reading the result.")
    result = settle(client, view.record, sent)
    for pause in _PAUSES:
        if result.kind == "pending" and not result.problem:
            time.sleep(pause)
            result = settle(client, view.record, result)
    github.intents.update(intent.after(result))
    with contextlib.suppress(DeckError):  # The row shows why it is out of date.
        github.reread(view.record.number)
    if result.kind == "merged" and not result.earlier:
        return _compared(survey, intent.after(result))
    return _not_merged(view, sent, result)


def _store(judged: Judged, approval: str) -> None:
    mirror, remote = judged.reading.project.mirror, judged.reading.forge.remote
    result = push(mirror, remote, approval, REFS + approval, "")
    if result.code != 0:
        message = f"GitHub did not take the approval. It said: {result.complaint}"
        raise error("push_refused", remote.address, message)


def _review(github: GitHub, view: PullView, approval: str) -> None:
    try:
        approve(github.client(), view.record, f"Signed in deck, as {REFS}{approval}")
    except GitHubError as cause:
        # An administrator's merge would go through without the review that a rule asks for.
        if view.needs_review or not cause.is_refusal:
            raise


def _not_merged(view: PullView, sent: MergeResult, result: MergeResult) -> Outcome:
    pull = view.record
    if result.kind == "queued":
        message = f"#{pull.number} is in the merge queue, and not yet in {pull.target}."
        return Outcome("queued", f"{message} deck will compare what lands with what you signed.")
    if result.kind == "merged":
        message = f"Another request merged #{pull.number} first. `deck audit` says what landed."
        return Outcome("refused", message)
    if result.kind in ("pending", "unknown"):
        said = "GitHub is still at work on it." if result.kind == "pending" else result.message
        return Outcome("unknown", f"{said} {_FOLLOWING}")
    if result.kind == "head_moved":
        moved = f"The head is no longer {pull.head[:7]}, so your approval is void."
        return Outcome("refused", f"{moved} {result.message} Your request merged nothing.")
    if result.kind == "limited":
        return Outcome("refused", f"{result.message} {_NOTHING} Press m again after that.")
    lead = "GitHub refused the merge:" if sent.kind == "refused" else "It did not go through:"
    return Outcome("refused", f"{lead} {result.message} {_NOTHING}")


def _compared(survey: Survey, intent: Intent) -> Outcome:
    """The audit compares, so that the dialog and the alarm cannot disagree."""
    pull, commit = intent.pull, intent.commit or ""
    for pause in (0, *_PAUSES):  # git can lag behind the API.
        time.sleep(pause)
        survey.try_read()
        if survey.reading is None or survey.reading.forge.problem:
            break
        entries = survey.reading.forge.audit.entries
        if entry := next((each for each in entries if each.commit == commit), None):
            if entry.approved:
                message = f"#{pull.number} is now in {pull.target}, as {commit[:7]}."
                return Outcome("merged", message, commit)
            return Outcome("differs", f"{entry.reason}. Look at {commit[:7]} now.", commit)
    message = f"GitHub says that it merged #{pull.number}, but deck cannot yet read what landed."
    return Outcome("unknown", f"{message} {_FOLLOWING}")
