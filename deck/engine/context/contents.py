"""How the repository is laid out, and the files in which it describes itself."""

import re
from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import PurePosixPath

from deck.core.text import count, listed
from deck.engine.context.scene import Snapshot
from deck.engine.context.secrets import shown
from deck.engine.context.section import Section

_PROSE = r"(\.(md|markdown|rst|txt|adoc|org))?"
_NEAR_TOP = r"((docs?|\.github)/)?"
_MANIFEST = (
    r"(.*/)?(pyproject\.toml|setup\.(py|cfg)|requirements[^/]*\.(txt|in)|pipfile|package\.json"
    r"|cargo\.toml|go\.mod|gemfile|[^/]+\.(gemspec|csproj)|pom\.xml|build\.gradle(\.kts)?"
    r"|composer\.json|mix\.exs|package\.swift|pubspec\.yaml|environment\.ya?ml|dockerfile)"
)
_LOCK = r".*(\.lock|\.lockb|[-.]lock\.(json|yaml)|go\.sum)"
_LICENCE = rf"(.*/)?((un)?licen[cs]e|copying|notice)(-[\w.-]{{1,20}}|\.lesser)?{_PROSE}"
_MAX_DOCUMENTS = 12


def layout(snap: Snapshot) -> Section:
    paths = sorted(snap.in_scope(snap.files()))
    folders: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for path in paths:
        parts = path.split("/")
        depth = min(len(parts) - 1, 3 if parts[0] in ("src", "packages") else 2)
        folders[tuple(parts[:depth])].append("/".join(parts[depth:]))
    largest = sorted(folders, key=lambda parts: (len(parts), -len(folders[parts])))
    items = [
        shown(f"{'/'.join(parts) or '.'}/: {listed(folders[parts], 6 if parts else 30)}", 600)
        for parts in [*sorted(largest[:60]), *largest[60:1000]]
    ]
    kinds = Counter(PurePosixPath(path).suffix[:12] or "other" for path in paths).most_common(5)
    mix = shown(", ".join(f"{number} {kind}" for kind, number in kinds), 200)
    about = f"{count(len(paths), 'file')} in {snap.where}{mix and f' ({mix})'}, by folder."
    return Section(about, items, "Run `git ls-files`.")


def readme(snap: Snapshot) -> Section:
    return _documents(snap, "README", f"{_NEAR_TOP}(readme|architecture){_PROSE}")


def contributing(snap: Snapshot) -> Section:
    names = "contributing|hacking|development|security|codeowners|pull_request_template"
    pattern = rf"agents\.md|{_NEAR_TOP}({names}){_PROSE}"
    return _documents(snap, "guidance for contributors", pattern)


def changelog(snap: Snapshot) -> Section:
    names = "changelog|changes|history|news|release[-_]?notes"
    return _documents(snap, "changelog", f"{_NEAR_TOP}({names}){_PROSE}", 2500)


def manifests(snap: Snapshot) -> Section:
    found = _documents(snap, "package metadata", _MANIFEST, 6000)
    locks = shown(listed(_named(snap, _LOCK)), 400)
    more = f"Lock files, not shown: {locks}." if locks else "There is no lock file."
    return replace(found, about=f"{found.about} {more}")


def licences(snap: Snapshot) -> Section:
    blobs, items = snap.files(), []
    for at, path in enumerate(_named(snap, _LICENCE)[:100]):
        start = " ".join(snap.text_of(blobs[path], 1000).split()) if at < _MAX_DOCUMENTS else ""
        items.append(shown(f"{path}: {start}", 240))
    declared = snap.search(["SPDX-License-Identifier: ", '^ *"?licen[cs]e"? *[:=]'], "-E")
    headers: dict[str, list[str]] = defaultdict(list)
    for hit in declared:
        if header := re.search(r"SPDX-License-Identifier: +(\(?\w[\w.+() -]*[\w)+])", hit.text):
            headers[header[1]].append(hit.path)
        elif re.fullmatch(_MANIFEST, hit.path, re.IGNORECASE):
            items.append(shown(f"{hit.path}:{hit.line}: {hit.text.strip()}", 240))
    items += [shown(f"SPDX {name}: {listed(paths, 3)}", 240) for name, paths in headers.items()]
    about = f"Licence files, fields and headers in {snap.where}. Dependencies' own are not read."
    return Section(about, items)


def _named(snap: Snapshot, pattern: str) -> list[str]:
    return list(filter(re.compile(pattern, re.IGNORECASE).fullmatch, snap.files()))


def _documents(snap: Snapshot, what: str, pattern: str, limit: int = 8000) -> Section:
    blobs, items = snap.files(), []
    for at, path in enumerate(_named(snap, pattern)[:1000]):
        text = snap.text_of(blobs[path], 2 * limit) if at < _MAX_DOCUMENTS else ""
        items.append({"file": shown(path, 200), "text": shown(text, limit + 1)})
    about = f"The {what} in {snap.where}." if items else f"There is no {what} in {snap.where}."
    return Section(about, items, "Open the files for the rest.", _MAX_DOCUMENTS, longest=limit)
