"""What a reviewer does to the run on screen: each act is a dialog, or one call to the desk."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from textual.widget import AwaitMount

from deck.core.board import Alarm
from deck.core.diagnostics import DeckError
from deck.core.runs import Detail, RunKey, Summary
from deck.core.text import clean
from deck.ui.background import in_background
from deck.ui.layout import Layout

if TYPE_CHECKING:
    from deck.core.merging import Gap
    from deck.review.desk import Desk
    from deck.ui.dialogs.answer import AnswerDialog
    from deck.ui.dialogs.sign_answer import SignAnswerDialog


class Acts:
    """A dialog that signs is pushed before its method returns, so the next key goes to it."""

    def __init__(self, screen: Layout, desk: Callable[[], Desk]) -> None:
        self._screen, self._desk = screen, desk
        self._question: tuple[RunKey, Callable[[Detail | None], None]] | None = None

    def tell(self, text: str) -> None:
        self._screen.notify(clean(text), markup=False)

    def refuse(self, reason: str) -> None:
        self._screen.notice.say(reason[:600])

    def merge(self, detail: Detail, earlier_head: str | None, *, overriding: bool = False) -> None:
        from deck.ui.dialogs.merge import MergeDialog

        if detail.merge:
            self._screen.app.clear_notifications()  # They would cover what is to be signed.
            dialog = MergeDialog(
                self._desk(), detail.summary, detail.merge, earlier_head, overriding
            )
            self._screen.app.push_screen(dialog)

    def acknowledge_alarm(self, alarm: Alarm) -> None:
        from deck.ui.dialogs.alarm import AlarmDialog

        self._screen.app.clear_notifications()
        self._screen.app.push_screen(AlarmDialog(self._desk(), alarm))

    async def send_back(self, detail: Detail) -> None:
        from deck.ui.dialogs.send_back import SendBackDialog

        self._screen.app.clear_notifications()
        await self._screen.app.push_screen(SendBackDialog(self._desk(), detail))

    async def answer(self, detail: Detail) -> None:
        from deck.ui.dialogs.answer import AnswerDialog

        if detail.summary.need == "paused":
            self.pause_or_resume(detail)
        elif asked := detail.pending_decision:
            self._screen.app.clear_notifications()
            dialog = AnswerDialog(self._desk(), detail, asked)
            await self._ask(detail, dialog)

    def pause_or_resume(self, detail: Detail) -> None:
        from deck.ui.dialogs.sign_answer import SignAnswerDialog

        asked = detail.pending_decision
        if detail.summary.need == "paused" and asked:
            self._screen.app.clear_notifications()
            self._ask(detail, SignAnswerDialog(self._desk(), detail, asked, asked.options[0], None))
        else:
            pause = partial(self._desk().pause, detail.summary.key)
            self._call(pause, "Paused. p resumes it, with your signature.")

    def mark_ready(self, detail: Detail) -> None:
        from deck.ui.dialogs.ready import ReadyDialog

        if detail.merge:
            mark = partial(self._desk().mark_ready, detail.summary.key, detail.merge.candidate)
            dialog = ReadyDialog(detail.summary, partial(self._call, mark, "Marked ready."))
            self._screen.app.push_screen(dialog)

    def abort(self, run: Summary) -> None:
        from deck.ui.dialogs.closing import AbortDialog

        def abort(reason: str) -> None:
            self._call(partial(self._desk().abort, run.key, reason), "Aborted.")

        self._screen.app.push_screen(AbortDialog(run, abort))

    def archive(self, run: Summary) -> None:
        from deck.ui.dialogs.closing import ArchiveDialog

        archive = partial(self._call, partial(self._desk().archive, run.key), "Archived.")
        self._screen.app.push_screen(ArchiveDialog(run, archive))

    def follow(self, now: Detail | None) -> None:
        """Tell an open question what has become of its run. None: it has left the queue."""
        if self._question and (now is None or now.summary.key == self._question[0]):
            self._question[1](now)

    def _ask(self, detail: Detail, dialog: AnswerDialog | SignAnswerDialog) -> AwaitMount:
        def closed(_: object) -> None:
            if self._question and self._question[1] == dialog.follow:
                self._question = None

        self._question = detail.summary.key, dialog.follow
        return self._screen.app.push_screen(dialog, closed)

    def acknowledge_gap(self, key: RunKey, gap: Gap) -> None:
        self._call(partial(self._desk().acknowledge_gap, key, gap), "Gap acknowledged.")

    def verify(self, detail: Detail) -> None:
        from deck.ui.dialogs.unsandboxed import UnsandboxedDialog

        desk, key = self._desk(), detail.summary.key

        def start(unsandboxed: bool) -> None:
            self._call(
                partial(desk.verify, key, unsandboxed=unsandboxed), "The gates were started."
            )

        def decide(has_sandbox: bool) -> None:
            if has_sandbox:
                start(False)
            elif self._screen.is_active:
                dialog = UnsandboxedDialog(detail.summary, partial(start, True))
                self._screen.app.push_screen(dialog)

        in_background(self._screen, desk.has_sandbox, decide, self._failed)

    def _call(self, work: Callable[[], object], done: str) -> None:
        in_background(self._screen, work, lambda _: self.tell(done), self._failed)

    def _failed(self, refusal: DeckError) -> None:
        self.refuse(refusal.diagnostic.advice)
