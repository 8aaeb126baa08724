"""Gathers context from git history: the branch's diff and commits, tags and other branches."""

import re
from collections import Counter
from typing import NamedTuple

from deck.agent.context.commit_reader import CommitReader, ContextUnavailableError, SearchHit
from deck.agent.context.redaction import redacted_text
from deck.agent.context.sections import MAX_TEXT, ContextSection, Item
from deck.forge.remote_choice import USUAL_ROOTS, tracking_prefix
from deck.model.file_roles import role_of
from deck.model.text import count

_LOCK_FILE = re.compile(r"(\.lock|-lock\.(json|yaml)|go\.sum|\.min\.\w+|\.snap|\.svg)$")
_MAX_FILES = 60

_RECENT_COMMITS = 30
_MAX_COMMITS = 200
_MAX_BODY = 1000
_HOTSPOT_COMMITS = 300
_TRAILER = re.compile(r"(?im)^(deck-[\w-]+|signed-off-by|co-authored-by): .*\n?")


class CommitRange(NamedTuple):
    """The commits after `start` up to `head`, with a description for the agent."""

    start: str | None  # None before the first commit
    head: str
    description: str

    @property
    def commits(self) -> str:
        return f"{self.start}..{self.head}" if self.start else self.head

    @property
    def command(self) -> str:
        head = self.head[:12]
        return f"git diff {self.start[:12]} {head}" if self.start else f"git show {head}"


def _range_since(reader: CommitReader) -> CommitRange | None:
    """Return the range that starts at `params.since`, or None if that is not given."""
    if (name := reader.param("since")) is None:
        return None
    if start := reader.commit(f"refs/tags/{name}") or reader.commit(name):
        fork = reader.look_up("merge-base", start, reader.head) or start
        return CommitRange(fork, reader.head, f"{reader.where}, since {name}")
    raise ContextUnavailableError(
        "params.since names no tag or commit. Start again with one that exists."
    )


def branch_span(reader: CommitReader) -> CommitRange:
    """Return the branch's own commits, or its last commit if there is nothing to compare with."""
    if given := _range_since(reader):
        return given
    name, tip = _target_branch(reader)
    fork = tip and reader.look_up("merge-base", tip, reader.head)
    if fork and fork != reader.head:
        return CommitRange(fork, reader.head, f"{reader.where}, since it left {name}")
    if fork and reader.branch not in (None, name):
        return CommitRange(
            fork, reader.head, f"{reader.where}, which has no commit that {name} lacks"
        )
    description = f"{reader.where}, last commit only (there is no branch to compare)"
    return CommitRange(reader.commit(f"{reader.head}^"), reader.head, description)


def _target_branch(reader: CommitReader) -> tuple[str, str | None]:
    """Return the name and tip of the branch that work is merged into."""
    if snapshot := reader.request.workspace.snapshot:
        forge, into = snapshot.forge, reader.param("into")
        name = into if into and forge.listing.tip(into) else forge.root
        return name, forge.listing.tip(name) or forge.policy_commit
    prefix = tracking_prefix(reader.request.workspace.dirs)
    default = reader.look_up("symbolic-ref", "-q", f"{prefix}HEAD") or ""
    for name in filter(None, (default.removeprefix(prefix), *USUAL_ROOTS)):
        if tip := reader.commit(prefix + name) or reader.commit(f"refs/heads/{name}"):
            return name, tip
    return "the root branch", None


def changed_files(reader: CommitReader) -> ContextSection:
    """List the files that the branch changes, with line counts."""
    span = branch_span(reader)
    record = r"([\d-]+)\t([\d-]+)\t(?:\0([^\0]+)\0)?([^\0]+)\0"
    items = []
    for added, removed, old, path in re.findall(
        record, _diff_tree(reader, span, "--numstat", "-z")
    ):
        size = "binary or huge" if added == "-" else f"+{added} -{removed}"
        role = "" if role_of(path) == "source" else f", {role_of(path)}"
        items.append(
            f"{redacted_text(path, 200)} ({size}{role}{old and f', was {redacted_text(old, 200)}'})"
        )
    about = f"{count(len(items), 'file')} changed in {span.description}."
    return ContextSection(about, items, f"Run `{span.command} --stat`.", most=100)


def diff(reader: CommitReader) -> ContextSection:
    """List the branch's patch by file, with lock files and generated files last."""
    span = branch_span(reader)
    patches = sorted(_patches(reader, span), key=lambda each: bool(_LOCK_FILE.search(each[0])))
    items = [
        {
            "file": redacted_text(path, 200),
            "text": redacted_text(text, MAX_TEXT) if at < _MAX_FILES else "",
        }
        for at, (path, text) in enumerate(patches)
    ]
    rest = f"Run `{span.command}` and read the rest."
    return ContextSection(f"The patch of {span.description}.", items, rest, most=_MAX_FILES)


def added_lines(reader: CommitReader, span: CommitRange) -> list[SearchHit]:
    """Return every line that the range adds, with its path and line number."""
    found = []
    for path, patch in _patches(reader, span):
        number = 0
        for line in patch.split("\n"):
            if hunk := re.match(r"@@ -\S+ \+(\d+)", line):
                number = int(hunk[1])
            elif number and line.startswith(("+", " ")):
                found += [SearchHit(path, number, line[1:2000])] if line[0] == "+" else []
                number += 1
    return found


def _patches(reader: CommitReader, span: CommitRange) -> list[tuple[str, str]]:
    """Split the range's diff into pairs of a path and its patch."""
    found = []
    for patch in re.split(r"(?m)^diff --git ", _diff_tree(reader, span, "--patch"))[1:]:
        names, _, body = patch.partition("\n")
        head, mark, hunks = body.partition("\n@@")
        kept = (line for line in head.split("\n") if not line.startswith(("index", "---", "+++")))
        renamed = re.search(r"(?m)^rename to (.*)", head)
        # Unless it was renamed, the line contains the same name twice.
        path = renamed[1] if renamed else names[len(names) // 2 + 1 :].replace("b/", "", 1)
        found.append((path.strip('"'), ("\n".join(kept) + mark + hunks).strip("\n")))
    return found


def _diff_tree(reader: CommitReader, span: CommitRange, *options: str) -> str:
    ends = (span.start, span.head) if span.start else ("--root", "--no-commit-id", span.head)
    return reader.read("diff-tree", "-r", "--find-renames", *options, *ends, "--")


def branch_commits(reader: CommitReader) -> ContextSection:
    """List the branch's own commits."""
    return _commits_section(reader, branch_span(reader))


def recent_commits(reader: CommitReader) -> ContextSection:
    """List the latest commits, or those after `params.since`."""
    if given := _range_since(reader):
        return _commits_section(reader, given)
    about = f"The last commits of {reader.where}, newest first, without merges."
    return ContextSection(
        about,
        _log(reader, reader.head, _RECENT_COMMITS),
        "Run `git log`.",
        least=0,
        longest=_MAX_BODY,
    )


def commits_since_tag(reader: CommitReader) -> ContextSection:
    """List the commits after the latest tag, or after `params.since`."""
    if given := _range_since(reader):
        return _commits_section(reader, given)
    tag = reader.look_up("describe", "--tags", "--abbrev=0", reader.head)
    start = reader.commit(f"refs/tags/{tag}") if tag else None
    description = f"since the tag {tag}" if start else "which has no tag behind it"
    return _commits_section(
        reader, CommitRange(start, reader.head, f"{reader.where}, {description}")
    )


def tags(reader: CommitReader) -> ContextSection:
    """List the tags, newest first."""
    order = ("--sort=-version:refname", "--sort=-creatordate")
    lines = _refs(reader, "refs/tags", "%(refname:lstrip=2) (%(creatordate:short))", *order)
    return ContextSection(
        f"{count(len(lines), 'tag')}, newest first.", lines, "Run `git tag`.", most=10
    )


def branches(reader: CommitReader) -> ContextSection:
    """List the local branches that are not merged, newest first."""
    name, tip = _target_branch(reader)
    template = "%(refname:lstrip=2) (%(committerdate:short), %(authorname)): %(subject)"
    unmerged = [f"--no-merged={tip}"] if tip else []
    lines = _refs(reader, "refs/heads", template, "--sort=-committerdate", *unmerged)
    about = f"Local branches with commits that {name} lacks, newest first."
    return ContextSection(about, lines, "Run `git branch`.", most=20)


def hotspots(reader: CommitReader) -> ContextSection:
    """List the files that recent commits changed most often."""
    plain = ("--no-show-signature", "--no-merges", "--no-renames", "--format=")
    out = reader.read(
        "log", *plain, "--name-only", "-z", f"-n{_HOTSPOT_COMMITS}", reader.head, "--"
    )
    present = reader.in_scope(reader.files())
    touched = Counter(path for path in out.split("\0") if path in present)
    items = [
        f"{redacted_text(path, 200)} ({count(n, 'commit')})" for path, n in touched.most_common(15)
    ]
    about = f"The files changed most often, in up to {_HOTSPOT_COMMITS} commits of {reader.where}."
    return ContextSection(about, items)


def _commits_section(reader: CommitReader, span: CommitRange) -> ContextSection:
    items = _log(reader, span.commits, _MAX_COMMITS + 1)
    total = f"Over {_MAX_COMMITS} commits" if items[_MAX_COMMITS:] else count(len(items), "commit")
    about = f"{total}, newest first and without merges, in {span.description}."
    reader.partial |= len(items) > _MAX_COMMITS
    rest = f"Run `git log {f'{span.start[:12]}..' if span.start else ''}{span.head[:12]}`."
    return ContextSection(
        about, items[:_MAX_COMMITS], rest, most=_MAX_COMMITS, least=0, longest=_MAX_BODY
    )


def _log(reader: CommitReader, commits: str, max_count: int) -> list[Item]:
    template = ("--format=%x00%h %as %an: %s%n%b", "--no-commit-header", "--encoding=UTF-8")
    out = reader.read("rev-list", "--no-merges", f"-n{max_count}", *template, commits, "--")
    items: list[Item] = []
    for record in out.split("\0")[1:]:
        line, _, body = record.partition("\n")
        text = redacted_text(_TRAILER.sub("", body).strip(), _MAX_BODY)
        items.append({"commit": redacted_text(line, 200)} | ({"text": text} if text else {}))
    return items


def _refs(reader: CommitReader, folder: str, template: str, *options: str) -> list[str]:
    out = reader.read("for-each-ref", f"--format={template}", *options, folder)
    return [redacted_text(line, 200) for line in out.split("\n")[:5000] if line]
