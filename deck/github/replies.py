"""A reply, and what each kind of failure is called."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from deck.core.diagnostics import DeckError, Diagnostic
from deck.github.shapes import items, text
from deck.github.token import Token, login_advice


@dataclass(frozen=True)
class Reply:
    status: int
    headers: Mapping[str, str]  # lower-case names
    data: Any  # None unless it was JSON

    @property
    def words(self) -> str:
        """GitHub's own, as a sentence."""
        details = (text(each) or text(each, "message") for each in items(self.data, "errors")[:5])
        parts = (text(self.data, "message"), text(self.data, "details", "message"), *details)
        said = ": ".join(filter(None, parts)).strip()[:1000] or f"HTTP {self.status}"
        return said if said.endswith((".", "?", "!")) else f"{said}."


class GitHubError(DeckError):
    status: int | None = None  # None when no answer came
    retry_at: float | None = None  # when a rate limit ends

    @property
    def is_refusal(self) -> bool:
        """GitHub answered no to this one request, so others may still work."""
        return self.diagnostic.code in ("github_refused", "github_not_found")

    @property
    def stops_everything(self) -> bool:
        return self.diagnostic.code in ("github_offline", "github_limited", "github_bad_token")


def offline(token: Token, why: str) -> GitHubError:
    message = f"GitHub cannot be reached: {why}."
    advice = "Check the network, and try again."
    return GitHubError(Diagnostic("github_offline", token.host.name, message, advice))


def limited(token: Token, until: float, now: float) -> GitHubError:
    minutes = max(1, -int((now - until) // 60))
    advice = f"deck sends it nothing more for {minutes} min."
    message = "GitHub's rate limit is reached."
    failure = GitHubError(Diagnostic("github_limited", token.host.name, message, advice))
    failure.retry_at = until
    return failure


def unreadable(path: str, why: str) -> GitHubError:
    message = f"GitHub's answer cannot be used: {why}."
    advice = "Try again. If it stays so, check GITHUB_API_URL."
    return GitHubError(Diagnostic("github_unreadable", path, message, advice))


def failed(token: Token, path: str, reply: Reply) -> GitHubError:
    failure = GitHubError(_diagnose(token, path.partition("?")[0].lstrip("/"), reply))
    failure.status = reply.status
    return failure


def _diagnose(token: Token, path: str, reply: Reply) -> Diagnostic:
    if reply.status == 401:
        message = f"GitHub does not accept the token from {token.source}."
        return Diagnostic("github_bad_token", token.host.name, message, login_advice(token.host))
    if reply.status == 404:
        message = "GitHub has no such thing, or hides it from this token."
        advice = "Check the name, and that the token may read the repository."
        return Diagnostic("github_not_found", path, message, advice)
    if reply.status // 100 == 3:
        message = "GitHub sends this request elsewhere, as it does after a rename."
        advice = "Name the repository, and the host, as they are called now."
        return Diagnostic("github_moved", path, message, advice)
    if reply.status // 100 == 4:
        return Diagnostic("github_refused", path, f"GitHub refused: {reply.words}")
    message = f"GitHub could not answer (HTTP {reply.status})."
    return Diagnostic("github_unavailable", path, message, "Try again in a moment.")
