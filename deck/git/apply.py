"""Turns a patch into a commit, through an index of its own. No working tree is involved."""

import re
import tempfile
from dataclasses import dataclass

from deck.git.command import Git
from deck.paths import state_dir

_PREFIXED = re.compile(r'^(diff --git "?\w/|--- "?a/|\+\+\+ "?b/)', re.MULTILINE)
_IDENTITY = {"NAME": "deck", "EMAIL": "deck@localhost"}


@dataclass(frozen=True)
class Applied:
    commit: str | None
    complaint: str = ""  # why there is none


def apply_patch(git: Git, parent: str, patch: str, message: str) -> Applied:
    """The same arguments give the same commit, on any machine. Raises DeckError."""
    data = (patch if patch.endswith("\n") else f"{patch}\n").encode(errors="replace")
    options = ("--cached", "--whitespace=nowarn", "-p1" if _PREFIXED.search(patch) else "-p0")
    with tempfile.TemporaryDirectory(dir=state_dir("indexes")) as folder:
        indexed = git.with_env(GIT_INDEX_FILE=f"{folder}/index")
        indexed("read-tree", parent)
        first = indexed.attempt("apply", *options, stdin=data)
        # A model often miscounts a hunk's lines. Its context must match all the same.
        if first.code and indexed.attempt("apply", *options, "--recount", stdin=data).code:
            return Applied(None, first.complaint.replace(" error: ", "; ").removeprefix("error: "))
        written = indexed.attempt("write-tree")
    if written.code:
        return Applied(None, written.complaint)
    moment = git("log", "-1", "--format=%ct", parent, "--").text or "0"
    signed = {**_IDENTITY, "DATE": f"@{moment} +0000"}
    env = {f"GIT_{who}_{part}": signed[part] for who in ("AUTHOR", "COMMITTER") for part in signed}
    made = git.with_env(**env)("commit-tree", "-p", parent, written.text, stdin=message.encode())
    return Applied(made.text)
