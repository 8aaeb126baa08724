"""Shows one answer as it will be signed, and signs it once its action has been typed out."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

from textual.content import Content

from deck.core.answering import overtaken
from deck.core.runs import Detail, Option, PendingDecision
from deck.core.text import one_line
from deck.ui.dialogs.signing import SigningDialog
from deck.ui.views.question import answer_facts

if TYPE_CHECKING:
    from deck.review.desk import Desk


class SignAnswerDialog(SigningDialog):
    def __init__(
        self, desk: "Desk", seen: Detail, asked: PendingDecision, option: Option, response: object
    ) -> None:
        word = option.action.lower() if option.action.isascii() else "sign"
        super().__init__("Sign the answer", word, "sign", refusal="Not answered")
        self._desk, self._seen, self._asked = desk, seen, asked
        self._option, self._response = option, response
        self.signed = False

    def facts(self, width: int) -> Sequence[Content]:
        return answer_facts(self._seen, self._asked, self._option, self._response, width)

    def follow(self, now: Detail | None) -> None:
        """Once signing has begun the desk decides, since the change may be this very answer."""
        if self.stage == "typing" and (reason := overtaken(self._seen, now)):
            self.end(reason)

    def confirmed(self) -> None:
        key, mark, action = self._seen.summary.key, self._asked.mark or "", self._option.action
        answer = partial(self._desk.answer, key, mark, action, self._response)
        self.sign(partial(answer, ask=self.ask, step=self.step, cancel=self.cancel), self._done)

    def _done(self, _: None) -> None:
        self.signed = True
        self.app.notify(one_line(f"Signed: {self._option.action}."), markup=False)
        self.close()
