"""Writes a reviewer's decisions to GitHub.

A merge stores the approval, records the intent, asks GitHub once, and compares what landed.
"""

import contextlib
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from deck.approve.git_lander import GitLander
from deck.approve.lander import NOTHING_MERGED, ReadForge
from deck.forge.commit_verifier import AuditEntry
from deck.forge.project import RepoSnapshot
from deck.git.command import Git
from deck.git.diff import read_blobs, text_at
from deck.git.replay import entries_at
from deck.git.ssh_keys import public_half
from deck.github import approvals
from deck.github.addresses import APPROVAL_REFS
from deck.github.api import comments, merging, pull_writes
from deck.github.api.merge_results import read_merge_result
from deck.github.api.replies import GitHubError, unreadable
from deck.github.api.token import Token
from deck.github.approvals import read_approvals
from deck.github.branch_rules import CONVERSATIONS
from deck.github.forge import GitHubForge
from deck.github.markers import format_section
from deck.github.pull_cache import MergeIntent
from deck.github.records import MergeResult, ReviewComment
from deck.github.setup_checks import ALWAYS_ALLOW
from deck.github.workflow_scope import refusal_advice
from deck.model.comments import MAX_QUOTE_LENGTH, Comment
from deck.model.commit_message import CO_AUTHOR, commit_title
from deck.model.diagnostics import DeckError, error
from deck.model.forge import Method
from deck.model.merge import Assessment, Candidate, LandingOutcome, PullStatus
from deck.model.runs import Feedback
from deck.runs.journal import RunDir

_STILL_CHECKING = "deck keeps checking the result, and will not send the merge again."
_PAUSES = (0.2, 0.5, 1.0, 2.0)  # between reads of a merge that GitHub runs in the background


class GitHubLander(GitLander):
    """The `Lander` that merges a pull request through GitHub's API."""

    def __init__(self, snapshot: RepoSnapshot, read_forge: ReadForge) -> None:
        super().__init__(snapshot, read_forge)
        assert isinstance(self.forge.backend, GitHubForge)
        self._backend = self.forge.backend
        self._github = self._backend.github

    def parents(self, base: str, head: str, method: Method) -> tuple[str, ...]:
        """Return both parents for any method, so that every audit can fetch the head.

        The approval never enters the branch, so it need not have the shape of what lands.
        """
        return base, head

    def trailers(self, merge: Assessment, method: Method) -> str:
        assert merge.pull
        return approvals.trailers(merge.pull.record.number, method, queued=merge.pull.queue)

    def verify(self, approval: str, target: str) -> AuditEntry:
        forge = self.forge
        verifier = self._backend.commit_verifier(
            forge.listing, forge.root, forge.policy_commit, fresh=True
        )
        stored = read_approvals(self.mirror, [approval])
        malformed = AuditEntry(approval, target, False, reason="it is malformed")
        return next((verifier.verify_approval(each, target) for each in stored), malformed)

    def land(
        self,
        merge: Assessment,
        run_id: str,
        approval: str,
        method: Method,
        progress: Callable[[str], None],
    ) -> LandingOutcome:
        github, pull = self._github, merge.pull
        assert pull
        intent = MergeIntent(pull.record, merge.candidate.base or "", approval, time.time())
        try:
            client = github.client()
            message = _commit_message(self.mirror.git, approval, pull.record.number)
            progress("Storing the approval on GitHub.")
            self._store_approval(approval)
            github.intents.begin(intent)
        except DeckError as cause:
            return LandingOutcome("refused", f"{cause.diagnostic.advice} {NOTHING_MERGED}")
        try:
            self._post_review(pull, approval)
        except DeckError as cause:
            github.intents.update(intent.after(MergeResult("refused", "")))
            failed = f"The approving review was not posted. {cause.diagnostic.advice}"
            return LandingOutcome("refused", f"{failed} {NOTHING_MERGED}")
        progress(f"Asking GitHub to merge #{pull.record.number}.")
        sent = merging.merge(client, pull.record, method, queue=pull.queue, commit_message=message)
        github.intents.update(intent.after(sent))
        progress("Reading the result.")
        result = read_merge_result(client, pull.record, sent)
        for pause in _PAUSES:
            if result.kind == "pending" and not result.problem:
                time.sleep(pause)
                result = read_merge_result(client, pull.record, result)
        github.intents.update(intent.after(result))
        self._refresh(pull)
        if result.kind == "merged" and not result.earlier:
            return self._audit_merge(intent.after(result))
        token = client.connection.token
        if result.kind == "refused" and (advice := self._advice_on(pull, result.message, token)):
            result = replace(result, message=f"{result.message} {advice}")
        return _not_merged(pull, sent, result)

    def _advice_on(self, pull: PullStatus, refusal: str, token: Token) -> str | None:
        """Return what to do about a refusal that deck cannot foresee for certain."""
        row = self._github.view.rows.get(pull.record.number)
        rulesets = row.facts.rules.rulesets if row and row.facts else ()
        if "protected ref" in refusal and any(
            each.restricts_merging and each.bypass_mode == "pull_requests_only" for each in rulesets
        ):
            return ALWAYS_ALLOW
        return refusal_advice(token, refusal)

    def store_cosignature(
        self, merge: Assessment, run_dir: RunDir, subject_id: str, reviewer: str, record: bytes
    ) -> None:
        # The review goes first, since a reviewer whose co-signature is stored gets no second try.
        if merge.pull and merge.pull.cosign_posts_review:
            merging.approve(self._github.client(), merge.pull.record, "Co-signed in deck")
        super().store_cosignature(merge, run_dir, subject_id, reviewer, record)

    def register_key(self, key: Path) -> None:
        cache = self._github.pull_cache
        if not self.forge.has_policy and (public := public_half(key)) not in cache.notes("keys"):
            viewer = self._github.client().viewer()
            cache.write_notes("keys", {public: viewer.login if viewer else "reviewer"})

    def request_changes(self, merge: Assessment, feedback: Feedback) -> None:
        if (pull := merge.pull) is None or pull.record.state != "open":
            return
        try:
            placed = place_comments(self.mirror.git, merge.candidate, feedback.comments)
            pull_writes.request_changes(
                self._github.client(), pull.record, feedback.message, placed
            )
        except DeckError as cause:
            text = f"It is sent back on this deck, but not on GitHub. {cause.diagnostic.advice}"
            raise error(cause.diagnostic.code, cause.diagnostic.path, text) from None
        self._refresh(pull)

    def post_notes(self, merge: Assessment, feedback: Feedback) -> None:
        if pull := merge.pull:
            placed = place_comments(self.mirror.git, merge.candidate, feedback.comments)
            pull_writes.post_notes(self._github.client(), pull.record, feedback.message, placed)

    def post_answer(self, run_dir: RunDir, question_id: str, message: str) -> None:
        if (found := self._backend.pulls.read_conversation(run_dir)) is None:
            return
        pull, posted = found
        if key := posted.question_keys.get(question_id):
            with self._github.posting(pull.number) as client:
                body = format_section("answer", message, "Answer:", question=key)
                comments.post(client, pull.number, body)

    def set_resolved(self, run_dir: RunDir, comment_id: str, *, resolved: bool) -> None:
        found = self._backend.pulls.read_conversation(run_dir)
        if found is None or not found[1].is_posted(comment_id):
            return
        pull, posted = found
        with self._github.posting(pull.number) as client:
            if thread := posted.thread_of(comment_id):
                comments.set_resolved(client, thread, resolved=resolved)
                with contextlib.suppress(DeckError):  # A rule may have been waiting for this.
                    if CONVERSATIONS in client.rules(pull.target).unjudged:
                        self._github.reread(pull.number)
            elif comment_id in posted.first_comments:
                raise unreadable("graphql", "it does not list the comment's thread")
            else:
                kind = "resolved" if resolved else "reopened"
                comment = posted.conversation.comments.get(comment_id)
                text, label = comment.caption if comment else "", f"{kind.capitalize()}:"
                body = format_section(kind, text, label, comment=comment_id)
                comments.post(client, pull.number, body)

    def mark_ready(self, merge: Assessment) -> None:
        assert merge.pull
        pull_writes.mark_ready(self._github.client(), merge.pull.record)
        self._refresh(merge.pull)

    def _refresh(self, pull: PullStatus) -> None:
        with contextlib.suppress(DeckError):  # The row shows why it is out of date.
            self._github.reread(pull.record.number)

    def _store_approval(self, approval: str) -> None:
        result = self.push(approval, APPROVAL_REFS + approval)
        if result.code != 0:
            message = f"GitHub refused to store the approval: {result.complaint}"
            advice = refusal_advice(self._github.client().connection.token, result.err)
            raise error("push_refused", self.forge.address, message, advice)

    def _post_review(self, pull: PullStatus, approval: str) -> None:
        text = f"Signed in deck, as {APPROVAL_REFS}{approval}"
        try:
            merging.approve(self._github.client(), pull.record, text)
        except GitHubError as cause:
            # An administrator's merge would go through without the review that a rule asks for.
            if pull.needs_review or not cause.is_refusal:
                raise

    def _audit_merge(self, intent: MergeIntent) -> LandingOutcome:
        """Audit the merged commit, so that the dialog and the alarm cannot disagree."""
        pull, commit = intent.pull, intent.commit or ""
        for pause in (0, *_PAUSES):  # git can lag behind the API.
            time.sleep(pause)
            try:
                forge = self.read_forge().forge
            except DeckError:
                break
            if forge.problem:
                break
            if entry := forge.entry_for(commit):
                if entry.approved:
                    message = f"#{pull.number} is now in {pull.target}, as {commit[:7]}."
                    return LandingOutcome("merged", message, commit)
                message = f"{entry.reason}. Look at {commit[:7]} now."
                return LandingOutcome("differs", message, commit)
        message = (
            f"GitHub says that it merged #{pull.number}, but deck cannot yet read what landed."
        )
        return LandingOutcome("unknown", f"{message} {_STILL_CHECKING}")


def _commit_message(git: Git, approval: str, number: int) -> str:
    """Return the approval's message without its trailers, for the commit that GitHub makes.

    GitHub makes the pull request's author the author of a squash, so the signed author becomes a
    co-author. The number moves to the end of the title, where GitHub puts it.
    """
    log = git("log", "-1", "--format=%an <%ae>%n%cn <%ce>%n%B", approval, "--")
    author, committer, title, *lines = log.out.decode(errors="replace").split("\n")
    *paragraphs, _trailers = "\n".join(lines).strip("\n").split("\n\n")
    if author != committer:
        others = [paragraphs.pop()] if paragraphs[-1].startswith(CO_AUTHOR) else []
        paragraphs.append("\n".join([f"{CO_AUTHOR}: {author}", *others]))
    title = commit_title(title.removeprefix(f"#{number} ").removesuffix(f" (#{number})"))
    return "\n\n".join([f"{title} (#{number})", *paragraphs])


def _not_merged(status: PullStatus, sent: MergeResult, result: MergeResult) -> LandingOutcome:
    """Build the outcome of a merge request that has not landed the pull request."""
    pull = status.record
    if result.kind == "queued":
        message = f"#{pull.number} is in the merge queue, and not yet in {pull.target}."
        return LandingOutcome(
            "queued", f"{message} deck will compare what lands with what you signed."
        )
    if result.kind == "merged":
        message = f"Another request merged #{pull.number} first. `deck audit` says what landed."
        return LandingOutcome("refused", message)
    if result.kind in ("pending", "unknown"):
        detail = "GitHub is still merging it." if result.kind == "pending" else result.message
        return LandingOutcome("unknown", f"{detail} {_STILL_CHECKING}")
    if result.kind == "head_moved":
        moved = f"The head is no longer {pull.head[:7]}, so your approval is void."
        return LandingOutcome("refused", f"{moved} {result.message} Your request merged nothing.")
    if result.kind == "limited":
        return LandingOutcome(
            "refused", f"{result.message} {NOTHING_MERGED} Press m again after that."
        )
    lead = "GitHub refused the merge:" if sent.kind == "refused" else "The merge failed:"
    return LandingOutcome("refused", f"{lead} {result.message} {NOTHING_MERGED}")


def place_comments(
    git: Git, candidate: Candidate, drafts: Sequence[Comment]
) -> list[ReviewComment]:
    """Find the line of each comment in the candidate.

    A comment whose lines have changed has none. Nor does one on a whole file, since the line
    comments of a review must each name a line.
    """
    return [
        ReviewComment(each, None if each.scope == "file" else _current_line(git, candidate, each))
        for each in drafts
    ]


def _current_line(git: Git, candidate: Candidate, comment: Comment) -> int | None:
    """Return a comment's current line number, or None if it cannot be found unambiguously."""
    commit = candidate.head
    if commit and candidate.base and comment.side == "old":
        commit = git.attempt("merge-base", candidate.base, commit).text
    if not (commit and candidate.base):
        return None
    if (entry := entries_at(git, commit, [comment.path]).get(comment.path)) is None:
        return None
    if entry[1] == comment.blob:
        return comment.line
    texts = text_at(git, commit, comment.path).split("\n")
    if comment.start_line:
        return _end_of_range(git, comment, texts)
    lines = enumerate(texts, start=1)
    found = [n for n, text in lines if text[:MAX_QUOTE_LENGTH] == comment.quote.removesuffix("\r")]
    return found[0] if len(found) == 1 and comment.is_searchable else None


def _end_of_range(git: Git, comment: Comment, texts: list[str]) -> int | None:
    """Return the last line of the one place in `texts` that has all of a range's lines."""
    if (
        not comment.start_line
        or git.attempt("cat-file", "-e", "--end-of-options", comment.blob).code
    ):
        return None
    written_on = read_blobs(git, [comment.blob]).get(comment.blob, b"").decode(errors="replace")
    wanted = written_on.replace("\r\n", "\n").split("\n")[comment.start_line - 1 : comment.line]
    ends = (end for end, text in enumerate(texts, start=1) if [text] == wanted[-1:])
    found = [end for end in ends if texts[max(end - len(wanted), 0) : end] == wanted]
    return found[0] if len(found) == 1 else None
