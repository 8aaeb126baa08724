"""One request through PyGithub, sent once and under a deadline. Import it late: it is slow."""

import contextlib
import json
import logging
import threading
import time
from typing import Any
from urllib.parse import urlsplit

import requests
from github import Auth, Github
from github.Requester import HTTPRequestsConnectionClass, HTTPSRequestsConnectionClass

from deck import __version__
from deck.github.replies import Reply
from deck.github.token import Token

API_VERSION = "2022-11-28"  # The next one drops `merge_commit_sha`.
# It logs whole answers, and one may quote the token.
logging.getLogger("github.Requester").disabled = True


class _TakenOverError(Exception):
    """Carries a reply past PyGithub, which would repeat the request, a write too, without end."""

    def __init__(self, response: requests.Response) -> None:
        self.response = response


class Wire:
    """For one thread: a shared requester can hand one call another's answer."""

    def __init__(self, token: Token) -> None:
        self._token, self._deadline = token, 0.0
        self._requester = Github(
            auth=Auth.Token(token.secret),
            base_url=token.host.api,
            user_agent=f"deck/{__version__}",
            api_version=API_VERSION,
            retry=None,
            lazy=True,
            per_page=100,
            seconds_between_requests=None,
            seconds_between_writes=None,
        ).requester
        # Every request leaves by this connection, so no address in a reply can move it.
        url = urlsplit(token.host.api)
        name = url.netloc.removesuffix(f":{url.port}")
        self._link: HTTPSRequestsConnectionClass | HTTPRequestsConnectionClass = (
            HTTPSRequestsConnectionClass(name, url.port)
            if url.scheme == "https"
            else HTTPRequestsConnectionClass(name, url.port)
        )
        self._link.session.hooks["response"].append(self._receive)

    def send(
        self, verb: str, path: str, headers: dict[str, str], body: Any, seconds: float
    ) -> Reply | str:
        """The reply, or why there is none. No exception leaves: its frames hold the token."""
        self._deadline = time.monotonic() + seconds
        self._link.timeout = seconds  # type: ignore[assignment]
        try:
            status, found, content = self._requester.requestJson(
                verb, path, None, dict(headers), body, self._link
            )
        except _TakenOverError as taken:
            status, content = taken.response.status_code, taken.response.text
            found = {name.lower(): value for name, value in taken.response.headers.items()}
        except Exception as cause:
            return self._explain(cause, seconds)
        data = None
        with contextlib.suppress(ValueError, RecursionError):
            data = json.loads(self._token.redact(content))
        return Reply(status, found, data)

    def _receive(self, response: requests.Response, **_: object) -> None:
        # The socket's timeout starts again with every byte.
        timer = threading.Timer(self._deadline - time.monotonic(), _cut_off, [response])
        timer.daemon = True
        timer.start()
        try:
            response.content  # noqa: B018
        finally:
            timer.cancel()
        response.encoding = "utf-8"
        status = response.status_code
        if (status // 100 == 3 and status != 304) or status == 202:
            raise _TakenOverError(response)

    def _explain(self, cause: BaseException, seconds: float) -> str:
        if isinstance(cause, requests.Timeout) or time.monotonic() >= self._deadline:
            return f"no answer within {seconds:g} seconds"
        while deeper := cause.__cause__ or cause.__context__:
            cause = deeper
        words = getattr(cause, "strerror", None) or str(cause) or type(cause).__name__
        return self._token.redact(words)[:200].rstrip(".")


def _cut_off(response: requests.Response) -> None:
    with contextlib.suppress(OSError, ValueError, RuntimeError):  # It has just finished.
        response.raw.shutdown()
