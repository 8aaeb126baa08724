"""Fills in what a caller left out of a task, and reads its target files from a commit."""

import os
import posixpath
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from deck.core.diagnostics import DeckError, Diagnostic, closest, error
from deck.core.tasks.records import inside
from deck.core.tasks.snapshots import Brief, snapshot_of, text_of
from deck.core.text import listed
from deck.engine.tasks.admitting import cannot_verify, commit_named
from deck.engine.workbench import Workbench
from deck.git.command import Git


def draft(bench: Workbench, brief: Brief, run_id: str) -> dict[str, Any]:
    """The snapshot. Raises DeckError."""
    root = bench.workspace.root
    if brief.repo_root and os.path.realpath(root / brief.repo_root) != str(root):
        message, advice = f"This server works on {root}.", "Leave repoRoot out, or give that path."
        raise error("wrong_repo", "repoRoot", message, advice)
    name = brief.commit_sha
    commit = commit_named(bench, name, "commitSha") if name else bench.head_of(None)
    targets = [_relative(bench, each, "targetFiles") for each in brief.target_files]
    filled = replace(
        brief,
        task_id=brief.task_id or run_id,
        failure_file_rel=_relative(bench, brief.failure_file_rel, "failureFileRel"),
        repo_root=str(root),
        repo_id=brief.repo_id or _repo_id(bench),
        commit_sha=commit,
    )
    return snapshot_of(filled, {path: _committed(bench, commit, path) for path in targets})


def cautions(bench: Workbench, brief: Brief, snapshot: dict[str, Any]) -> Iterator[Diagnostic]:
    """What the caller should know before anybody works on the task."""
    if problem := cannot_verify():
        yield replace(problem, severity="warning")
    git = Git(bench.git.git_dir, cwd=bench.workspace.root).with_env(GIT_OPTIONAL_LOCKS="0")
    paths = [] if brief.commit_sha else [each["path_rel"] for each in snapshot["targets"]]
    found = paths and git.attempt("status", "--porcelain", "-z", "--no-renames", "--", *paths).text
    if loose := [row[3:] for row in (found or "").split("\0") if row]:
        message = f"The snapshot leaves out the uncommitted changes to {listed(loose)}."
        advice = "If they matter, commit them and create the task again."
        yield Diagnostic("uncommitted_target", "targetFiles", message, advice, "warning")


def _relative(bench: Workbench, path: str, place: str) -> str:
    """A test runner may print a path in full."""
    try:
        return inside(posixpath.normpath(path).removeprefix(f"{bench.workspace.root}/"))
    except ValueError:
        message = f'"{path[:200]}" is not a file inside the workspace.'
        raise error("bad_value", place, message, "Give its path from the top.") from None


def _committed(bench: Workbench, commit: str, path: str) -> str:
    mirror = bench.project.mirror
    if (data := mirror.read_file(commit, path)) is not None:
        return text_of(data)
    names = mirror.git("ls-tree", "-r", "-z", "--name-only", commit).text.split("\0")
    near = path not in names and closest(path, names[:5_000], 0.8)
    advice = "Commit it first. A file that the patch is to create belongs in writeGlobs."
    message = f"{commit[:7]} holds no regular file of up to 2 MB at {path[:200]}."
    suggestion = f'Did you mean "{near}"?' if near else advice
    raise DeckError(Diagnostic("target_not_committed", "targetFiles", message, suggestion))


def _repo_id(bench: Workbench) -> str:
    """`owner/repo` where the forge has an address, and else the workspace's name."""
    forge = bench.forge()
    named = forge and not forge.path and re.search(r"([^/:]+/[^/]+?)(\.git)?/*$", forge.address)
    return named[1] if named else bench.workspace.name
