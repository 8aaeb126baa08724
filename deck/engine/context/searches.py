"""Lines that bear on the work: notes left in the code, and mentions of the run's subject."""

import re
from collections import Counter, defaultdict

from deck.core.procedures.course import strings
from deck.core.text import count
from deck.engine.context.scene import Hit, Scene, Snapshot
from deck.engine.context.secrets import shown
from deck.engine.context.section import Section

_MAX_TERMS = 8
_MAX_ITEMS = 40
_NOT_SUBJECTS = ("branch", "into", "since", "paths")
_CODE_LIKE = re.compile(r"`([^`\n]{2,80})`|(\w+(?:[_./]\w\w+)+|\b[A-Za-z][a-z]+[A-Z]\w+)")
_COMMON = re.compile(
    "about|after|also|been|before|cannot|change|code|could|does|doesn|each|every|explain|file|from"
    "|have|into|just|like|make|more|only|over|please|should|some|than|that|the[imnrsy]e?|this|until"
    "|used?|using|want|were|what|when|where|which|while|will|with|without|works?|would|wrong|your"
)


def todos(snap: Snapshot) -> Section:
    hits = snap.search(["TO[D]O|FIXM[E]|HAC[K]|XX[X]"], "-E", "-w")
    items = [f"{shown(hit.path, 200)}:{_line(hit)}" for hit in hits[:1000]]
    snap.partial |= len(hits) > len(items)
    about = f"{count(len(hits), 'note')} of unfinished work in {snap.where}."
    return Section(about, items, "Use `git grep` for the rest.", most=_MAX_ITEMS)


def mentions(snap: Snapshot) -> Section:
    terms: list[str] = []
    hits: list[Hit] = []
    for terms in _term_sets(snap.scene):
        if hits := snap.search(terms, "-F", "-i"):
            break
    if not terms:
        return Section("The task and the parameters hold no word to search for.")
    by_file: dict[str, list[tuple[Hit, set[str]]]] = defaultdict(list)
    for hit in hits:
        by_file[hit.path].append((hit, {t for t in terms if t.lower() in hit.text.lower()}))
    held = {path: {t for _, found in lines for t in found} for path, lines in by_file.items()}
    spread = Counter(term for found in held.values() for term in found)

    def weight(found: set[str]) -> float:
        """A rare term says more than a common one."""
        return sum(spread[term] ** -0.5 for term in found)

    def rank(path: str) -> tuple[float, int]:
        named = {term for term in held[path] if term.lower() in path.lower()}
        return -weight(held[path]) - weight(named), -len(by_file[path])

    items = []
    for at, path in enumerate(sorted(by_file, key=rank)):
        best = sorted(by_file[path], key=lambda line: -weight(line[1]))[:3]
        lines = [_line(hit) for hit in sorted(hit for hit, _ in best) if at < _MAX_ITEMS]
        items.append({"file": shown(path, 200), "matches": len(by_file[path]), "lines": lines})
    sought = shown(", ".join(terms), 400)
    about = f"{count(len(hits), 'line')} in {snap.where} with any of: {sought}. Best files first."
    return Section(about, items, "Use `git grep` for the rest.", most=_MAX_ITEMS // 2)


def _term_sets(scene: Scene) -> list[list[str]]:
    """The agent's own `terms`; else the names in the task, and failing those its plain words."""
    for answer in reversed(list(scene.answers.values())):
        given = strings(answer.get("terms")) if isinstance(answer, dict) else []
        if terms := [each[:100] for each in given if each.isprintable()]:
            return [terms[: 3 * _MAX_TERMS]]
    said = [v for name, v in scene.params.items() if name not in _NOT_SUBJECTS]
    text = "\n".join(each for value in [*said, scene.task] for each in strings(value))[:4000]
    names = [quoted or bare for quoted, bare in _CODE_LIKE.findall(text)]
    names = [name[:100] for name in names if name.isprintable() and re.search("[A-Za-z]", name)]
    words = [w for w in re.findall(r"[^\W\d_]{3,40}", text) if len(w) > 3 or w.isupper()]
    # Without its ending, "rounding" also finds "round" and "rounded".
    plain = (word.lower() for word in words if not _COMMON.fullmatch(word.lower()))
    stems = [re.sub(r"(?<=\w{4})(ing|ed|(?<!s)s)$", "", word) for word in plain]
    return [list(dict.fromkeys(each))[:_MAX_TERMS] for each in (names, stems) if each]


def _line(hit: Hit) -> str:
    return f"{hit.line}: {shown(hit.text.strip(), 140)}"
