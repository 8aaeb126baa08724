"""Commits, tags and branches."""

import re
from collections import Counter

from deck.core.text import count
from deck.engine.context.changes import Span, branch_span, root_of, since
from deck.engine.context.scene import Snapshot
from deck.engine.context.secrets import shown
from deck.engine.context.section import Item, Section

_RECENT = 30
_MAX_COMMITS = 200
_MAX_BODY = 1000
_HOT_COMMITS = 300
_TRAILER = re.compile(r"(?im)^(deck-[\w-]+|signed-off-by|co-authored-by): .*\n?")


def branch_commits(snap: Snapshot) -> Section:
    return _commits(snap, branch_span(snap))


def recent_commits(snap: Snapshot) -> Section:
    if given := since(snap):
        return _commits(snap, given)
    about = f"The last commits of {snap.where}, newest first, without merges."
    return Section(
        about, _log(snap, snap.head, _RECENT), "Run `git log`.", least=0, longest=_MAX_BODY
    )


def commits_since_tag(snap: Snapshot) -> Section:
    if given := since(snap):
        return _commits(snap, given)
    tag = snap.look_up("describe", "--tags", "--abbrev=0", snap.head)
    start = snap.commit(f"refs/tags/{tag}") if tag else None
    words = f"since the tag {tag}" if start else "which has no tag behind it"
    return _commits(snap, Span(start, snap.head, f"{snap.where}, {words}"))


def tags(snap: Snapshot) -> Section:
    order = ("--sort=-version:refname", "--sort=-creatordate")
    lines = _refs(snap, "refs/tags", "%(refname:lstrip=2) (%(creatordate:short))", *order)
    return Section(f"{count(len(lines), 'tag')}, newest first.", lines, "Run `git tag`.", most=10)


def branches(snap: Snapshot) -> Section:
    name, tip = root_of(snap)
    shape = "%(refname:lstrip=2) (%(committerdate:short), %(authorname)): %(subject)"
    unmerged = [f"--no-merged={tip}"] if tip else []
    lines = _refs(snap, "refs/heads", shape, "--sort=-committerdate", *unmerged)
    about = f"Local branches with commits that {name} lacks, newest first."
    return Section(about, lines, "Run `git branch`.", most=20)


def hotspots(snap: Snapshot) -> Section:
    plain = ("--no-show-signature", "--no-merges", "--no-renames", "--format=")
    out = snap.read("log", *plain, "--name-only", "-z", f"-n{_HOT_COMMITS}", snap.head, "--")
    present = snap.in_scope(snap.files())
    touched = Counter(path for path in out.split("\0") if path in present)
    items = [f"{shown(path, 200)} ({count(n, 'commit')})" for path, n in touched.most_common(15)]
    about = f"The files changed most often, in up to {_HOT_COMMITS} commits of {snap.where}."
    return Section(about, items)


def _commits(snap: Snapshot, span: Span) -> Section:
    items = _log(snap, span.commits, _MAX_COMMITS + 1)
    total = f"Over {_MAX_COMMITS} commits" if items[_MAX_COMMITS:] else count(len(items), "commit")
    about = f"{total}, newest first and without merges, in {span.words}."
    snap.partial |= len(items) > _MAX_COMMITS
    rest = f"Run `git log {f'{span.start[:12]}..' if span.start else ''}{span.head[:12]}`."
    return Section(about, items[:_MAX_COMMITS], rest, most=_MAX_COMMITS, least=0, longest=_MAX_BODY)


def _log(snap: Snapshot, commits: str, most: int) -> list[Item]:
    shape = ("--format=%x00%h %as %an: %s%n%b", "--no-commit-header", "--encoding=UTF-8")
    out = snap.read("rev-list", "--no-merges", f"-n{most}", *shape, commits, "--")
    items: list[Item] = []
    for record in out.split("\0")[1:]:
        line, _, body = record.partition("\n")
        text = shown(_TRAILER.sub("", body).strip(), _MAX_BODY)
        items.append({"commit": shown(line, 200)} | ({"text": text} if text else {}))
    return items


def _refs(snap: Snapshot, folder: str, shape: str, *options: str) -> list[str]:
    out = snap.read("for-each-ref", f"--format={shape}", *options, folder)
    return [shown(line, 200) for line in out.split("\n")[:5000] if line]
