"""The merge dialog: the reviewer types one fixed candidate's head, and signs it."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from textual.content import Content

from deck.lock.overrides import Override
from deck.merge.signatures import MAX_REASON_LENGTH, cleaned_reason, would_cosign
from deck.model.commit_message import commit_title
from deck.model.diagnostics import DeckError
from deck.model.forge import Method
from deck.model.merge import Assessment, LandingOutcome, MergeProposal
from deck.model.review_progress import ReviewProgress
from deck.model.runs import Summary
from deck.model.text import clean, count
from deck.ui.background import in_background
from deck.ui.dialogs.signing import UNKNOWN, SigningDialog
from deck.ui.dialogs.title_editor import TitleEditor
from deck.ui.dialogs.typed import after_key
from deck.ui.rebinding import keymap
from deck.ui.views.conversation_summary import NOT_ASKED
from deck.ui.views.merge_summary import merge_facts, title_rows
from deck.ui.views.review_progress import before_signing, notes_offer
from deck.ui.views.text import ACCENT, WARN, line, short_hash, styled, wrapped

if TYPE_CHECKING:
    from deck.review.service import ReviewService


class MergeDialog(SigningDialog):
    """Signs and lands a candidate, or co-signs it.

    It opens at once on the assessment that was on screen, while the review service reads the forge.
    """

    def __init__(
        self,
        service: "ReviewService",
        run: Summary,
        shown_assessment: Assessment,
        earlier_head: str | None,
        overriding: bool,
        after_signing: Callable[[], None],
    ) -> None:
        super().__init__("", short_hash(shown_assessment.candidate.head), "", refusal="")
        self._overriding, self._reason, self._reason_entered = overriding, "", False
        self._service, self._run, self._shown_assessment, self._earlier_head = (
            service,
            run,
            shown_assessment,
            earlier_head,
        )
        self._after_signing = after_signing
        self._proposal: MergeProposal | None = None
        self._progress: ReviewProgress | None = None
        self._methods: Sequence[Method] = shown_assessment.methods
        self._method: Method = self._methods[0]
        self._confirmed_early, self._notes_wanted = False, True
        self._proposed_title, self._own_title = commit_title(run.title), ""
        self._editor: TitleEditor | None = None
        self._update_labels()

    @property
    def _assessment(self) -> Assessment:
        return self._proposal.assessment if self._proposal else self._shown_assessment

    @property
    def _override(self) -> Override | None:
        """The override to sign, with another reviewer's signed reason or else the typed one."""
        needed = self._assessment.signatures.override if self._assessment.signatures else None
        if not (self._overriding and needed):
            return None
        typed = cleaned_reason(self._reason) if self._reason_entered else ""
        return replace(needed, reason=needed.reason or typed)

    @property
    def _wants_reason(self) -> bool:
        return self.stage == "typing" and self._override is not None and not self._override.reason

    @property
    def _has_methods(self) -> bool:
        return (
            self.stage == "typing" and len(self._methods) > 1 and not would_cosign(self._assessment)
        )

    @property
    def _title(self) -> str:
        """The title that is shown and signed."""
        return commit_title(self._editor.text if self._editor else self._own_title) or (
            self._proposed_title
        )

    @property
    def _why_title_is_fixed(self) -> str | None:
        if would_cosign(self._assessment):
            return "Whoever signs last chooses the title."
        if (pull := self._assessment.pull) and pull.queue:
            return "The merge queue writes its own title."
        return "A rebase keeps each commit's own title." if self._method == "rebase" else None

    @property
    def _drafts(self) -> int:
        return self._progress.drafts if self._progress else 0

    @property
    def _offers_notes(self) -> bool:
        return self._drafts > 0 and not would_cosign(self._assessment)

    @property
    def _sends_notes(self) -> bool:
        return self._offers_notes and self._notes_wanted

    def on_mount(self) -> None:
        in_background(self, self._read_proposal, self._show_proposal, self.failed)

    def facts(self, width: int) -> Sequence[Content]:
        proposal, progress = self._proposal, self._progress
        rows = merge_facts(
            self._title,
            self._assessment,
            width,
            viewed=progress.viewed if progress else None,
            signer=proposal.reviewer if proposal else None,
            methods=self._methods,
            method=self._method,
            override=self._override,
            squash=proposal.squash if proposal and self._method == "squash" else None,
        )
        if self._drafts:
            rows[1:1] = notes_offer(self._drafts, width, sending=self._sends_notes)
        rows[1:1] = before_signing(self._assessment, progress, width)
        all_read = progress and len(progress.viewed) == len(self._assessment.changes)
        if self._earlier_head and not (all_read and progress and progress.same_patch):
            earlier = short_hash(self._earlier_head)
            warning = f"▲ The head was {earlier} when this run was first on screen."
            rows.insert(1, styled(warning, WARN))
        if self._run.unasked:
            rows[1:1] = wrapped(NOT_ASKED, width, WARN, styled("▲ ", WARN))
        is_typing_head = self.stage == "typing" and not (self._editor or self._wants_reason)
        editable = is_typing_head and not self._why_title_is_fixed
        rows[:1] = title_rows(self._title, width, editable=editable)
        return rows

    def prompt(self, width: int) -> Sequence[Content]:
        if self._confirmed_early:
            return [styled("◐ Reading the forge…"), styled("")]
        if self._editor:
            return [styled("The commit's title. Nothing is signed yet."), self._editor.entry(width)]
        if self._wants_reason:
            shown = styled(self._reason[4 - width :])
            ask = styled("Why must it land anyway? The reason is signed, and stays on record.")
            return [ask, line(styled("› ", ACCENT), shown, styled(" ", "reverse"))]
        return super().prompt(width)

    def keys(self) -> Sequence[tuple[str, str]]:
        if self._editor:
            return [("enter", "keep this title"), ("esc", "undo"), ("ctrl+u", "clear")]
        if self._wants_reason:
            return [("enter", "continue"), ("esc", "cancel")]
        keys = [*super().keys(), *([("tab", "method")] if self._has_methods else [])]
        if self.stage == "typing" and self._offers_notes:
            keys.append(("ctrl+n", "no notes" if self._notes_wanted else "send notes"))
        return keys

    def press(self, key: str, character: str) -> None:
        if self._confirmed_early and key != "escape":
            return
        if self._editor:
            self._edit_title(self._editor, key, character)
        elif self._wants_reason and key != "escape":
            self._reason = after_key(self._reason, key, character)[:MAX_REASON_LENGTH]
            self._reason_entered = key == "enter"
        elif key in ("tab", "shift+tab") and self._has_methods:
            following = self._methods.index(self._method) + 1
            self._method = self._methods[following % len(self._methods)]
        elif key == "ctrl+t" and self.stage == "typing":
            self.start_over(self._why_title_is_fixed or "")
            self._editor = None if self._why_title_is_fixed else TitleEditor(self._title)
        elif key == "ctrl+n" and self.stage == "typing":
            self._notes_wanted = not self._notes_wanted
        else:
            super().press(key, character)

    def paste(self, text: str) -> None:
        if self._editor:
            self._editor.insert(text.strip())
        else:
            super().paste(text)

    def _edit_title(self, editor: TitleEditor, key: str, character: str) -> None:
        if key in ("enter", "escape"):
            self._own_title = editor.text if key == "enter" else self._own_title
            self._editor = None
        else:
            editor.press(key, character)

    def confirmed(self) -> None:
        self._confirmed_early = self._proposal is None
        if proposal := self._proposal:
            proposal = replace(proposal, title=self._title, reason=self._reason)
            land = partial(self._service.land, proposal, self._method)
            self.sign(partial(land, ask=self.ask, step=self.step, cancel=self.cancel), self._landed)

    def _read_proposal(self) -> tuple[MergeProposal, ReviewProgress]:
        proposal = self._service.offer(
            self._run.key, self._shown_assessment.candidate, overriding=self._overriding
        )
        return proposal, self._service.diff_review(self._run.key, proposal.assessment).progress()

    def _show_proposal(self, result: tuple[MergeProposal, ReviewProgress]) -> None:
        proposal, self._progress = result
        self._proposal, self._methods = proposal, proposal.methods
        shown_title, self._proposed_title = self._title, proposal.title
        self._update_labels()
        early, self._confirmed_early = self._confirmed_early, False
        # An early confirmation is valid only for exactly what the dialog showed at the time.
        if (
            _signed_parts(proposal.assessment) != _signed_parts(self._shown_assessment)
            or self._method not in proposal.methods
            or (early and shown_title != self._title)
        ):
            self._method = self._method if self._method in proposal.methods else proposal.methods[0]
            self.start_over("deck read the forge, and these details changed. Read them again.")
        elif early and self._sends_notes:
            self.start_over("Your draft comments would go with it. Type it again.")
        elif early and self.is_active:
            self.confirmed()
        self.redraw()

    def _update_labels(self) -> None:
        title, self._verb, self._refusal = (
            ("Co-sign", "co-sign", "Not signed")
            if would_cosign(self._assessment)
            else ("Merge", "sign and land", "Not merged")
        )
        how = "as a policy repair" if self._assessment.is_repair else "with an override"
        self.frame.border_title = styled(f"{title} {how}" if self._overriding else title)

    def _landed(self, outcome: LandingOutcome) -> None:
        titles = {"merged": "Merged", "cosigned": "Co-signed", "queued": "Queued"}
        if title := titles.get(outcome.kind):
            self.app.notify(clean(outcome.message), title=title, markup=False, timeout=10)
            if outcome.kind == "merged" and self._sends_notes:
                self._send_notes()
            self._after_signing()
            self.close()
        else:
            verdicts = {"unknown": UNKNOWN, "differs": "Merged, but not as you signed it"}
            self.end(outcome.message, verdicts.get(outcome.kind))

    def _send_notes(self) -> None:
        """Send the drafts in the background. The app reports it, since this dialog is closing."""
        app, comments = self.app, count(self._drafts, "comment")

        def sent(_: None) -> None:
            app.notify(f"Sent {comments} as notes.", markup=False)

        def failed(refusal: DeckError) -> None:
            advice = f"They are still drafts: {keymap().shown('x')} on that run sends them."
            text = f"{clean(refusal.diagnostic.advice)} {advice}"
            app.notify(text, title="Notes not sent", severity="warning", markup=False, timeout=20)

        in_background(app, partial(self._service.send_notes, self._run.key), sent, failed)


def _signed_parts(merge: Assessment) -> object:
    """Return the parts of an assessment that a signature covers, for comparison."""
    gaps = [gap for gap in merge.gaps if gap.severity != "hint"]  # A hint can arrive at any time.
    evidence = merge.evidence_digest, gaps, merge.signatures, merge.pull and merge.pull.queue
    return merge.forge, merge.candidate, merge.policy_commit, merge.built_on, evidence
