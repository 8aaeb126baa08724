"""The one stream to a host, shared by all of its sources, and made again whenever it fails."""

import contextlib
import itertools
import threading
import time
from concurrent.futures import Future
from dataclasses import replace
from typing import Any, Protocol, TypeVar

from deck.core.diagnostics import DeckError, Diagnostic, error
from deck.core.hosts import Host
from deck.store.ssh import failures, wire
from deck.store.ssh.messages import News
from deck.store.ssh.session import Session

FIRST_REST, LONGEST_REST = 0.5, 60.0
_REPLY_SECONDS = 60.0

T = TypeVar("T")


class Channel(Protocol):
    """A source on the link. It is called from the link's thread, so it must ask nothing."""

    path: str

    def hear(self, news: News) -> None: ...

    def cut_off(self) -> None: ...


_links: dict[str, "Link"] = {}
_joining = threading.RLock()


def link_to(host: str) -> "Link":
    with _joining:
        return _links.get(host) or _links.setdefault(host, Link(host))


class Link:
    def __init__(self, host: str) -> None:
        self.host = host
        self.state = Host(host, connecting=True)
        self.noise: Diagnostic | None = None
        self._channels: dict[int, Channel] = {}
        self._waiting: dict[int, Future[dict[str, Any]]] = {}
        self._numbers = itertools.count(1)
        self._attempt: Session | None = None
        self._session: Session | None = None  # once it has been greeted
        self._settled, self._closed = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._keep_up, name="deck-link", daemon=True)

    def join(self, channel: Channel) -> int:
        with _joining:
            self._channels[number := next(self._numbers)] = channel
            session = self._session
            if self._thread.ident is None:
                self._thread.start()
        if session:
            session.send(wire.frame(op="open", channel=number, path=channel.path))
        return number

    def leave(self, number: int) -> None:
        """The link ends with its last source."""
        with _joining:
            if self._channels.pop(number, None) is None or self._channels:
                return
            _links.pop(self.host, None)
            self._closed.set()
        if attempt := self._attempt:
            attempt.end()

    def ask(self, kind: type[T], channel: int, op: str, **arguments: object) -> T:
        """Raises DeckError, and does so at once while the link is down."""
        self._settled.wait()
        number, reply = next(self._numbers), Future[dict[str, Any]]()
        self._waiting[number] = reply
        try:
            if (session := self._session) is None:
                raise DeckError(self.state.fault or failures.lost(self.host, ""))
            session.send(wire.frame(id=number, op=op, channel=channel, **arguments))
            message = reply.result(_REPLY_SECONDS)
            if "error" in message:
                raise DeckError(self.placed(wire.decode(Diagnostic, message["error"])))
            return wire.decode(kind, message.get("value"))
        except wire.BadFrameError as cause:
            raise DeckError(failures.garbled(self.host, cause)) from None
        except TimeoutError:
            why = f"It gave no reply within {_REPLY_SECONDS:g} seconds"
            raise DeckError(failures.unreachable(self.host, why)) from None
        finally:
            del self._waiting[number]

    def placed(self, said: Diagnostic) -> Diagnostic:
        """So that nothing from there passes for a problem with a file here."""
        return replace(said, path=f"{self.host}:{said.path[:1000]}", message=said.message[:2000])

    def _keep_up(self) -> None:
        rest = FIRST_REST
        while not self._closed.is_set():
            began = time.monotonic()
            fault = self._run()
            if time.monotonic() - began > LONGEST_REST:
                rest = FIRST_REST
            self._closed.wait(LONGEST_REST if fault.code in failures.LASTING else rest)
            rest = min(2 * rest, LONGEST_REST)

    def _run(self) -> Diagnostic:
        try:
            with contextlib.closing(Session(self.host)) as session:
                self._attempt = session
                if not self._closed.is_set():
                    self._listen(session)
            raise DeckError(failures.lost(self.host, ""))
        except DeckError as cause:
            fault = cause.diagnostic
        except wire.BadFrameError as cause:
            fault = failures.garbled(self.host, cause)
        except Exception as cause:  # A link that had died unseen would leave its rows looking live.
            fault = error("internal_error", self.host, f"The link failed: {cause!r}.").diagnostic
        with _joining:
            heard_at = self._session.heard_at if self._session else self.state.heard_at
            self.state, self._session = Host(self.host, fault=fault, heard_at=heard_at), None
        self._settled.set()
        for reply in list(self._waiting.values()):
            if not reply.done():
                reply.set_exception(DeckError(fault))
        for channel in list(self._channels.values()):
            channel.cut_off()
        return fault

    def _listen(self, session: Session) -> None:
        session.greet()
        self.noise = failures.noisy(self.host, session.noise) if session.noise else None
        with _joining:
            for number, each in self._channels.items():
                session.send(wire.frame(op="open", channel=number, path=each.path))
            self.state, self._session = Host(self.host), session
        self._settled.set()
        for message in session.messages():
            if "id" in message:
                reply = self._waiting.get(wire.decode(int, message["id"]))
                if reply and not reply.done():
                    reply.set_result(message)
            elif channel := self._channels.get(wire.decode(int, message.get("channel", 0))):
                channel.hear(wire.decode(News, message.get("value")))
