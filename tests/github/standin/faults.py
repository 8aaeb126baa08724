"""Things going wrong on cue. `path` is a regular expression, searched for in a request's path."""

import re
import threading
from dataclasses import dataclass

from tests.github.standin.model import Answer

DROP, HANG = "drop", "hang"


@dataclass
class Cue:
    method: str
    path: str
    effect: object  # an Answer, DROP, HANG, or a callback
    after: bool
    skip: int
    times: float


class Faults:
    def __init__(self):
        self.offline = False  # Every connection is dropped unanswered.
        self._cues = []
        self.released = threading.Event()

    def fail(self, method, path, status, message="Failed", *, body=None, headers=None, **when):
        """Answer with `status` instead. With `after=True` the request still takes effect."""
        body = {"message": message} if body is None else body
        self._cue(method, path, Answer(status, body, headers or {}), **when)

    def throttle(self, method, path, status=403, retry_after=None, **when):
        """A secondary rate limit. For the hourly one, see `exhaust`."""
        headers = {} if retry_after is None else {"Retry-After": str(retry_after)}
        message = "You have exceeded a secondary rate limit."
        self.fail(method, path, status, message, headers=headers, **when)

    def hang(self, method, path, **when):
        """No answer, so that the client times out."""
        self._cue(method, path, HANG, **when)

    def drop(self, method, path, **when):
        self._cue(method, path, DROP, **when)

    def on(self, method, path, callback, **when):
        """Call `callback()` just before the request is served, or with `after=True` just after."""
        self._cue(method, path, callback, **when)

    def release(self):
        self.released.set()

    def _cue(self, method, path, effect, *, after=False, skip=0, times=1):
        self._cues.append(Cue(method, path, effect, after, skip, times))

    def strike(self, request, *, after):
        """Run the callbacks that are due, and give the fault that is, if any."""
        for cue in list(self._cues):
            if (cue.method, cue.after) != (request.method, after) or cue.times <= 0:
                continue
            if not re.search(cue.path, request.path):
                continue
            if cue.skip:
                cue.skip -= 1
                continue
            cue.times -= 1
            if not callable(cue.effect):
                return cue.effect
            cue.effect()
        return None
