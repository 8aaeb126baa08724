"""One identity's line to one GitHub: its limits, its ETags, and a requester for each thread."""

import threading
import time
from collections import OrderedDict
from collections.abc import Callable
from typing import Any
from urllib.parse import urljoin

from deck.github import replies
from deck.github.cache import ReplyCache
from deck.github.limits import Limits
from deck.github.replies import Reply
from deck.github.shapes import at, items, number
from deck.github.token import Token

PAGE = 100
_MOST_PAGES, _MOST_HOPS, _MOST_KEPT = 100, 3, 4000
_TIMEOUTS_PER_LIST = 6


class Connection:
    """Threads may share it. Every method raises GitHubError."""

    def __init__(
        self,
        token: Token,
        *,
        timeout: float = 20,
        clock: Callable[[], float] = time.time,
        cache: ReplyCache | None = None,
    ) -> None:
        """With a `cache`, its ETags outlast the process."""
        self._cache = cache
        self.token, self.timeout, self.clock = token, timeout, clock
        self.limits = Limits()
        self.sent = 0
        self.charged = 0  # A 304 is free of the hourly limit.
        self._kept: OrderedDict[str, Reply] = OrderedDict()
        self._lock = threading.Lock()
        self._local = threading.local()

    def send(
        self, verb: str, path: str, body: Any = None, headers: dict[str, str] | None = None
    ) -> Reply:
        """At most one request. Only a rate limit or the lack of an answer raises."""
        is_graphql = path == self.token.host.graphql
        resource = "graphql" if is_graphql else "search" if path.startswith("/search/") else "core"
        with self._lock:
            until = self.limits.until(self.clock(), resource)
        if until:
            raise replies.limited(self.token, until, self.clock())
        if not hasattr(self._local, "wire"):
            from deck.github.wire import Wire

            self._local.wire = Wire(self.token)
        headers = {"Accept": "application/vnd.github+json", **(headers or {})}
        reply: Reply | str = self._local.wire.send(verb, path, headers, body, self.timeout)
        if isinstance(reply, str):
            raise replies.offline(self.token, reply)
        with self._lock:
            self.sent += 1
            self.charged += reply.status != 304
            until = self.limits.note(reply, resource, self.clock())
        if until:
            raise replies.limited(self.token, until, self.clock())
        return reply

    def write(self, verb: str, path: str, body: Any) -> Any:
        """Never repeated, and never redirected."""
        reply = self.send(verb, path, body)
        if reply.status not in (200, 201):
            raise replies.failed(self.token, path, reply)
        return reply.data

    def graphql(self, query: str, **variables: object) -> Any:
        body = {"query": query, "variables": variables}
        answer = self.write("POST", self.token.host.graphql, body)
        if items(answer, "errors"):
            raise replies.failed(self.token, "graphql", Reply(422, {}, answer))
        if not isinstance(data := at(answer, "data"), dict):
            raise replies.unreadable("graphql", "it holds no data")
        return data

    def get(self, path: str, *, fresh: bool = False) -> Reply:
        """GitHub is always asked. `fresh` makes it send the whole answer, ETag or not."""
        with self._lock:
            kept = None if fresh else self._kept.get(path)
        cache = None if fresh else self._cache
        if cache and not kept:
            kept = cache.read(path)
        headers = {"If-None-Match": kept.headers["etag"]} if kept else {}
        reply = self._follow(path, {"Cache-Control": "no-cache"} if fresh else headers)
        if reply.status == 304 and kept:
            reply = kept
        if reply.status != 200:
            raise replies.failed(self.token, path, reply)
        if not isinstance(reply.data, dict | list):
            raise replies.unreadable(path, "it is not JSON")
        if "etag" in reply.headers:
            if cache and reply is not kept:
                cache.write(path, reply)
            with self._lock:
                self._kept[path] = reply
                self._kept.move_to_end(path)
                if len(self._kept) > _MOST_KEPT:
                    self._kept.popitem(last=False)
        return reply

    def pages(
        self, path: str, *key: str, fresh: bool = False, most: int | None = None
    ) -> list[Any]:
        """The whole list under `key`, or its first `most`. Never a part that passes for all."""
        found: list[Any] = []
        deadline = time.monotonic() + _TIMEOUTS_PER_LIST * self.timeout
        # Pages are counted here, so that no address in a reply is ever followed.
        for page in range(1, _MOST_PAGES + 1):
            query = f"{'&' if '?' in path else '?'}per_page={PAGE}&page={page}"
            reply = self.get(path + query, fresh=fresh)
            if not isinstance(listed := at(reply.data, *key), list):
                raise replies.unreadable(path, "it is not a list")
            found += listed
            if most is not None and len(found) >= most:
                return found[:most]
            # A full page keeps its ETag when a page is added after it.
            if len(listed) < PAGE and 'rel="next"' not in reply.headers.get("link", ""):
                if len(found) < (number(reply.data, "total_count") or 0):
                    raise replies.unreadable(path, "a part of the list is missing")
                return found
            if time.monotonic() > deadline:
                break
        raise replies.unreadable(path, "the list is too long to read")

    def _follow(self, path: str, headers: dict[str, str]) -> Reply:
        host = self.token.host
        for _ in range(_MOST_HOPS):
            reply = self.send("GET", path, headers=headers)
            if reply.status not in (301, 302, 307, 308) or "location" not in reply.headers:
                break
            try:
                moved = host.api_path(urljoin(host.api + path, reply.headers["location"]))
            except ValueError:
                break
            if moved is None:
                break
            path = moved
        return reply
