"""The main screen's keys: when each may act, and what it does."""

import time
from collections.abc import Callable
from functools import partial
from typing import ClassVar

from textual.binding import Binding
from textual.events import Click
from textual.widgets import Input

from deck.config.keys import KEYS
from deck.model.detail import Detail
from deck.model.diagnostics import Diagnostic
from deck.model.gaps import Gap
from deck.model.queue import group_of, next_needing_reviewer
from deck.model.runs import RunKey, Summary
from deck.model.text import one_line
from deck.ui.keys import (
    SCHEMA_KEY,
    TAB_KEYS,
    answer_target,
    disabled_reason,
    has_schema,
    unacknowledged,
)
from deck.ui.queue_screen import QueueScreen
from deck.ui.session_actions import go_to_terminal, selected_session
from deck.ui.views.conversation import open_questions

_MOVE_ACTIONS = ("step", "page", "edge", "open")
_DETAIL_FREE_ACTIONS = (
    "step",
    "page",
    "edge",
    "back",
    "filter",
    "mark",
    "terminal",
    "help",
    "app.toggle_theme",
    "app.quit",
)


class DeckScreen(QueueScreen):
    """The main screen. It turns keys into actions on the selected run."""

    # Textual runs a priority binding before it reads the next key, so a burst of keys acts in
    # order, and those that follow `m` reach the dialog.
    BINDINGS: ClassVar = [
        Binding(key.keys, key.action, show=False, priority=True, id=key.action)
        for key in (*KEYS, *TAB_KEYS, SCHEMA_KEY)
    ]

    def on_click(self, event: Click) -> None:
        if event.widget is self.banner:
            self.action_alarm()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if self.focused is self.filter:
            return action in ("back", "step", "page")
        if isinstance(self.focused, Input):  # A viewer's search box, which has its own Esc.
            return False
        if action == "schema":
            return bool(self.pane.detail and has_schema(self.pane.detail, self.pane.current))
        if action == "mark":  # In a diff, space marks a file as viewed.
            return not self.in_detail
        return not (self.in_viewer and action in _MOVE_ACTIONS)

    def holds_key(self, key: str) -> bool:
        """Return whether `key` must wait for the rows, the run or its tab to load."""
        no_rows = self._snapshot.loading and not self._has_rows
        saving = self._actions.is_saving or self._after_reload is not None
        saving = saving or self._batch_actions.is_saving
        loading = self._loader.is_loading or (self.in_detail and self.pane.is_loading)
        if not (no_rows or saving or loading) or isinstance(self.focused, Input):
            return False
        action = self._action_of(key)
        if action in ("help", "app.quit"):
            return False
        if no_rows or saving:
            return True
        return action != "back" if self.in_detail else action not in _DETAIL_FREE_ACTIONS

    def refuses_key(self, key: str) -> bool:
        """Return whether `key` came too soon after deck moved the cursor, and if so say that."""
        if not (self.guard.is_active and self.guard.refuses(self._action_of(key))):
            return False
        self._actions.refuse("The cursor has moved on. Read this first, then press the key again.")
        return True

    def _action_of(self, key: str) -> str | None:
        """Return the name of the action that `key` has now, without its arguments."""
        active = self.active_bindings.get(key)
        return active.binding.action.partition("(")[0] if active else None

    def _next_selector(self, handled: Summary, *, always: bool = False) -> Callable[[], None]:
        """Return a function that selects the next run that needs the reviewer, after `handled`.

        Unless `always` is set, it moves on only from a request.
        """
        before = self._needing_reviewer

        def select_next() -> None:
            key = next_needing_reviewer(handled.key, before, self._needing_reviewer)
            if key and (always or handled.is_request):
                self.queue.select(key)
                self.show_overview()
                self.guard.moved_to_run(time.monotonic())

        return select_next

    def _acknowledge(self, run: Summary, gap: Gap) -> None:
        """Acknowledge a gap, then go to the next one, or else to the run's verdict."""
        select_next_run = self._next_selector(run)

        def move_on() -> None:
            if (detail := self.pane.detail) is None:
                return
            if remaining := unacknowledged(detail):
                self.pane.gaps.rows.select(remaining[0].id)
            elif detail.summary.waiting_on == "human" and detail.summary.need != "waiting":
                self.show_overview()
            else:
                select_next_run()
            self.guard.moved_to_gap(time.monotonic())

        self._actions.acknowledge_gap(run.key, gap, partial(self._reload, run.key, move_on))

    async def _answer_question(self, detail: Detail) -> None:
        """Answer the selected or the oldest question. Then move on, unless the run needs more."""
        waiting, selected = open_questions(detail), self.pane.question_in_view
        select_next_run = self._next_selector(detail.summary, always=True)

        def move_on() -> None:
            run = self.pane.detail.summary if self.pane.detail else None
            if run and group_of(run) == "human":
                self.show_overview()
                self.guard.moved_to_run(time.monotonic())
            else:
                select_next_run()

        def answered() -> None:
            if self._loader.run is None:  # A filter has already hidden its row.
                select_next_run()
            self._reload(detail.summary.key, move_on)

        question = selected if selected and selected in waiting else waiting[0]
        await self._actions.answer_question(detail, question, answered)

    def action_diff(self) -> None:
        if self.pane.item_in_view or self._detail_for("diff"):
            self.pane.open("diff", item=self.pane.item_in_view)
            self.enter_detail()

    def action_mark(self) -> None:
        self._weave_actions.mark()

    def action_weave(self) -> None:
        self._weave_actions.weave()

    def action_drop(self) -> None:
        self._weave_actions.drop()

    def action_back(self) -> None:
        if self.pane.item_shown and self.in_detail:
            self.pane.open("weave")
            self.zoomed = not self.has_class("wide")
        elif (
            self.focused is not self.queue or self.filter.value or not self._weave_actions.unmark()
        ):
            super().action_back()

    def action_merge(self) -> None:
        if detail := self._detail_for("merge"):
            self._actions.merge(
                detail, self._loader.earlier_head(detail), self._next_selector(detail.summary)
            )

    def action_accept(self) -> None:
        if not (detail := self._detail_for("accept")):
            return
        key, select_next = detail.summary.key, self._next_selector(detail.summary)

        def move_on(batch: RunKey | None) -> None:
            # Its row may not have left the group yet, and must not be taken for the next one.
            self._needing_reviewer = [each for each in self._needing_reviewer if each != key]
            select_next()
            if batch:
                self.show_overview()
                self._new_run = batch
                self.show_queue()

        self._batch_actions.toggle(
            detail,
            move_on,
            head_moved=self._loader.earlier_head(detail) is not None,
            is_last=set(self._needing_reviewer) <= {key},
        )

    def action_override(self) -> None:
        if detail := self._detail_for("override"):
            self._actions.merge(
                detail,
                self._loader.earlier_head(detail),
                self._next_selector(detail.summary),
                overriding=True,
            )

    async def action_send_back(self) -> None:
        if detail := self._detail_for("send_back"):
            await self._actions.send_back(detail, self._next_selector(detail.summary))
        else:  # The message that follows must not run as commands.
            self.guard.text_box_refused(time.monotonic())

    def action_ready(self) -> None:
        if detail := self._detail_for("ready"):
            self._actions.mark_ready(detail)

    def action_verify(self) -> None:
        if detail := self._detail_for("verify"):
            self._actions.verify(detail)

    def action_shell(self) -> None:
        if detail := self._detail_for("shell"):
            self._actions.shell(detail)

    async def action_answer(self) -> None:
        """Answer a plain question or a decision, or acknowledge a gap.

        A gap that is not in view is only shown at first.
        """
        if not (detail := self._detail_for("answer")):
            self.guard.text_box_refused(time.monotonic())  # An answer must not run as commands.
            return
        open_gaps, selected = unacknowledged(detail), self.pane.gap_in_view
        target = answer_target(detail, self.pane.current)
        if target == "question":
            await self._answer_question(detail)
        elif target == "decision":
            await self._actions.answer(detail)
        elif selected and selected in open_gaps and self.guard.typed_unseen:
            self._actions.refuse("Read this gap, then acknowledge it with a.")
        elif selected and selected in open_gaps:
            self._acknowledge(detail.summary, selected)
        else:
            self.pane.open("gaps")
            self.pane.gaps.rows.select(open_gaps[0].id)
            self.enter_detail()
            if detail.conversation.questions:  # Someone else may have just answered one.
                self.guard.text_box_refused(time.monotonic())

    def action_resolve(self) -> None:
        if not (detail := self._detail_for("resolve")):
            return
        if thread := self.pane.thread_in_view:
            key = detail.summary.key
            self._actions.toggle_resolved(key, thread, partial(self._reload, key, self.show_keys))
        else:
            self._actions.refuse("Select a sent comment first, in Conversation or in the diff.")

    def action_terminal(self) -> None:
        go_to_terminal(self)

    def action_schema(self) -> None:
        self.pane.toggle_schemas()

    def action_pause(self) -> None:
        if detail := self._detail_for("pause"):
            self._actions.pause_or_resume(detail)

    def action_abort(self) -> None:
        if detail := self._detail_for("abort"):
            self._actions.abort(detail)

    def action_archive(self) -> None:
        if detail := self._detail_for("archive"):
            self._actions.archive(detail.summary)

    def action_trust(self) -> None:
        from deck.ui.dialogs.pages import TrustDialog

        if self._snapshot.loading:
            self._actions.refuse("The runs are still loading.")
        else:
            self.app.clear_notifications()
            self.app.push_screen(TrustDialog(self._feed.service()))

    def action_history(self) -> None:
        from deck.ui.dialogs.pages import HistoryDialog

        if self._snapshot.loading:
            self._actions.refuse("The runs are still loading.")
        else:
            self.app.clear_notifications()
            self.app.push_screen(HistoryDialog(self._feed.service(), self._select_new_run))

    def action_alarm(self) -> None:
        if self._snapshot.alarms:
            self._actions.acknowledge_alarm(
                max(self._snapshot.alarms, key=lambda each: each.blocks)
            )
        else:
            self._actions.refuse("There is no alarm.")

    def action_copy(self) -> None:
        row, detail = self.queue.selected, self.pane.detail
        head = detail.merge.candidate.head if detail and detail.merge else None
        if isinstance(row, Summary) and row.is_session and row.session:
            head = row.session.attach_command or row.session.worktree
        if isinstance(row, Summary | Diagnostic):
            text = one_line(head or (row.run_id if isinstance(row, Summary) else row.path))
            self.app.copy_to_clipboard(text)
            self._actions.notify(f"Copied {text}")
        else:
            self._actions.refuse("Select a row first.")

    def action_help(self) -> None:
        from deck.ui.dialogs.pages import HelpDialog

        self.app.push_screen(HelpDialog())

    def _detail_for(self, action: str) -> Detail | None:
        """Return the run on screen if `action` applies to it. Otherwise show why it does not."""
        detail = self.pane.detail
        if detail is None and self._loader.run:
            reason: str | None = "This run is not on screen yet."
        elif detail is None and selected_session(self):
            reason = "This row is an agent's session, not a run. Go to it with b."
        else:
            reason = disabled_reason(action, detail, read_only=self._feed.read_only)
        if reason and action == "merge":
            reason = self._gate_focus.merge_refusal(detail) or reason
        if reason:
            self._actions.refuse(reason)
        return None if reason else detail
