"""Reads commits as they were signed: replace refs, grafts and the commit graph have no say."""

from __future__ import annotations

import os
import re
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta

from deck.lock.rules import POLICY_PATH

_HASH = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")
_HEADERS = re.compile(
    rb"tree (?P<tree>[0-9a-f]+)\n(?P<parents>(?:parent [0-9a-f]+\n)*)"
    rb"author [^\n]*\ncommitter (?P<committer>[^\n]*)\n"
    rb"(?P<more>(?:(?!(?:tree|parent|author|committer) )[^ \n]+ [^\n]*\n(?: [^\n]*\n)*)*)"
)
_SIGNATURE = re.compile(rb"^(gpgsig[^ \n]*) ([^\n]*\n(?: [^\n]*\n)*)", re.MULTILINE)
_SECONDS = re.compile(rb"> ([0-9]{1,11}) [+-][0-9]+$")
_EPOCH = datetime.fromisoformat("1970-01-01T00:00:00+00:00")
_SETTINGS = ("-c", "core.commitGraph=false", "-c", "advice.graftFileDeprecated=false")


class HistoryError(Exception):
    """git could not answer, which says nothing about whether a commit is approved."""


@dataclass(frozen=True)
class Commit:
    sha: str
    tree: str
    parents: tuple[str, ...]
    message: str
    committed_at: datetime  # as its committer says; 1970 if that is unreadable
    signature: str | None
    payload: bytes  # what the signature covers


def parse_commit(sha: str, raw: bytes) -> Commit:
    """Raises ValueError for an object that two readers might understand differently."""
    head, gap, message = raw.partition(b"\n\n")
    headers = _HEADERS.fullmatch(head + b"\n" if gap else head)
    if headers is None or b"\0" in raw:
        raise ValueError("it is not a well-formed commit")
    tree, parents = headers["tree"].decode(), tuple(headers["parents"].decode().split()[1::2])
    signatures = _SIGNATURE.findall(headers["more"])
    own = b"gpgsig" if len(sha) == 40 else b"gpgsig-sha256"
    signed = [text.replace(b"\n ", b"\n") for name, text in signatures if name == own]
    if len(signed) > 1 or any(len(each) != len(sha) for each in (tree, *parents)):
        raise ValueError("it is not a well-formed commit")
    # Only the signature itself is left out, so nobody can add a header to a signed commit.
    unsigned = _SIGNATURE.sub(lambda found: b"" if found[1] == own else found[0], headers[0])
    seconds = _SECONDS.search(headers["committer"])
    return Commit(
        sha=sha,
        tree=tree,
        parents=parents,
        message=message.decode(errors="replace"),
        committed_at=_EPOCH + timedelta(seconds=int(seconds[1]) if seconds else 0),
        signature=signed[0].decode(errors="replace") if signed else None,
        payload=unsigned + gap[1:] + message,
    )


class History:
    """Commits are named by full hash. Any method may raise HistoryError."""

    def __init__(self, git_dir: str, env: Mapping[str, str] | None = None) -> None:
        """A hook passes its own `env`, which says where the pushed objects are quarantined."""
        if env is None:
            env = {name: text for name, text in os.environ.items() if not name.startswith("GIT_")}
        self._git_dir = git_dir
        self._env = {
            **env,
            "GIT_NO_REPLACE_OBJECTS": "1",
            "GIT_GRAFT_FILE": os.devnull,
            "GIT_NO_LAZY_FETCH": "1",
            "LC_ALL": "C",
        }
        self._commits: dict[str, Commit] = {}
        self._policies: dict[str, bytes | None] = {}

    def commit(self, sha: str) -> Commit:
        """Raises ValueError if the object is malformed, or is not a commit."""
        if sha not in self._commits:
            kind, raw = self._object(sha)
            if kind != "commit":
                raise ValueError(f"it is a {kind}, not a commit")
            self._commits[sha] = parse_commit(sha, raw)
        return self._commits[sha]

    def has_commit(self, sha: str) -> bool:
        found = self._git("cat-file", "--batch-check", stdin=f"{_full(sha)}\n").stdout
        return found.split()[:2] == [sha.encode(), b"commit"]

    def policy(self, sha: str) -> bytes | None:
        """None unless the policy is a regular file: a link or a submodule is not followed."""
        if sha not in self._policies:
            listed = self._git("ls-tree", "--full-tree", _full(sha), "--", POLICY_PATH).stdout
            entry = re.fullmatch(rb"100(?:644|755) blob ([0-9a-f]+)\t[^\n]+\n", listed)
            self._policies[sha] = self._object(entry[1].decode())[1] if entry else None
        return self._policies[sha]

    def first_parents(self, tip: str, stop: str | None) -> list[str]:
        """Oldest first, without `stop` and its ancestors. `leads_to` says if they start there."""
        span = [_full(tip), f"^{_full(stop)}"] if stop else [_full(tip)]
        listed = self._git("rev-list", "--first-parent", "--reverse", *span, "--").stdout
        return listed.decode().split()

    def leads_to(self, older: str, tip: str) -> bool:
        """Whether `older` is `tip` or on its first-parent history. It need not exist."""
        if not self.has_commit(older):
            return False
        if older == tip:
            return True
        span = (_full(tip), f"^{older}")
        lines = self._git("rev-list", "--first-parent", "--parents", *span, "--").stdout
        return any(line.split()[1:2] == [older] for line in lines.decode().splitlines())

    def first_commit(self, tip: str) -> str:
        """Where the first-parent history of `tip` begins."""
        listed = self._git("rev-list", "--first-parent", "--max-parents=0", _full(tip), "--")
        return listed.stdout.decode().strip()

    def changed_paths(self, base: str, tree: str) -> list[str]:
        """A rename is there under both names, and a submodule's path ends in `/`."""
        options = ("-r", "-z", "--raw", "--no-renames", "--ignore-submodules=none")
        listed = self._git("diff-tree", *options, _full(base), _full(tree), "--").stdout
        fields = iter(listed.decode(errors="surrogateescape").split("\0")[:-1])
        return [next(fields) + "/" * ("160000" in entry[1:].split()[:2]) for entry in fields]

    def is_ancestor(self, a: str, b: str) -> bool:
        """Whether `b` is `a` or descends from it by any parent."""
        asked = self._git("merge-base", "--is-ancestor", _full(a), _full(b), accept=(0, 1))
        return asked.returncode == 0

    def refs(self, *prefixes: str) -> dict[str, str]:
        """Full name -> hash, for the refs at or under the prefixes."""
        listed = self._git("for-each-ref", "--format=%(refname) %(objectname)", "--", *prefixes)
        pairs = (os.fsdecode(line).rpartition(" ") for line in listed.stdout.splitlines())
        return {name: sha for name, _, sha in pairs}

    def points_at(self, ref: str) -> str:
        """Where a chain of symbolic refs ends, even if nothing is there. Else `ref` itself."""
        found = self._git("symbolic-ref", "--quiet", "--", ref, accept=(0, 1))
        return os.fsdecode(found.stdout.removesuffix(b"\n")) if found.returncode == 0 else ref

    def _object(self, sha: str) -> tuple[str, bytes]:
        found = self._git("cat-file", "--batch", stdin=f"{_full(sha)}\n").stdout
        header, _, content = found.partition(b"\n")
        words = header.decode().split()
        if len(words) != 3 or words[0] != sha:
            raise HistoryError(f"The repository does not hold {sha}.")
        return words[1], content[:-1]

    def _git(
        self, *args: str, stdin: str = "", accept: tuple[int, ...] = (0,)
    ) -> subprocess.CompletedProcess[bytes]:
        command = ["git", f"--git-dir={self._git_dir}", *_SETTINGS, *args]
        try:
            result = subprocess.run(
                command, input=stdin.encode(), env=self._env, capture_output=True, timeout=120
            )
        except (OSError, subprocess.SubprocessError) as cause:
            raise HistoryError(f"git could not be run: {cause}") from cause
        if result.returncode not in accept:
            said = result.stderr.decode(errors="replace").strip()
            raise HistoryError(f"git {args[0]} failed: {said}")
        return result


def _full(sha: str) -> str:
    if not _HASH.fullmatch(sha):
        raise HistoryError(f"{sha!r} is not a full commit hash.")
    return sha
