"""Follows a gate's command into the scripts, make targets and npm scripts that it reaches."""

import json
import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass

MAKEFILES = ("Makefile", "makefile", "GNUmakefile")
_TASK_FILES = {"make": MAKEFILES, "just": ("justfile", "Justfile")}
_INTERPRETER = (
    r"(?:\S*/)?(?:(?:ba|z|da)?sh|python[\d.]*|node|ruby|perl|deno run|bun|source|include|\.)"
    r"|\$[({]?\w+[)}]?"
)
_RUNS = re.compile(
    r"(?:^|[;&|(]|\b(?:exec|run|then|do|if)\s)\s*[@+-]*(?:\w+=\S*\s+)*"
    rf"(?:(?:{_INTERPRETER})\s+(?:-[^m\s]\S*\s+)*)?(-m\s+)?[\"']?([\w./-]+)"
)
_FOLDER = re.compile(r"(?:\bcd|\s-C|--prefix)\s+([\w./-]+)")
_RULE = re.compile(r"([^\s:=#][^:=#]*)::?(?![:=])(.*)")
# A script may run the product too, which stays source.
_TOOLING = re.compile(
    r"(^|/)(\.?ci|scripts?|tools?)/|\.(sh|bash|mk)$|^(pytest|unittest|coverage)(\.py|/)"
    r"|(^|/)run[_-]?tests?(\.\w+)?$"
)
_MAX_COMMANDS = 40


@dataclass(frozen=True)
class Reach:
    paths: frozenset[str] = frozenset()  # that would be run, were they in the tree
    words: frozenset[str] = frozenset()  # of every command on the way


def reach_of(commands: Iterable[str], read: Callable[[str], str]) -> Reach:
    """`read` gives the text that a path has on the base, or an empty one."""
    queue = [("", command) for command in commands]
    direct = len(queue)
    paths: set[str] = set()
    words: set[str] = set()
    for number, (home, command) in enumerate(queue):
        said = words_of(command)
        words |= said
        for folder in dict.fromkeys([home, *(_joined(home, f) for f in _FOLDER.findall(command))]):
            more = []
            for name in _programs(command):
                path = _joined(folder, name)
                if name in MAKEFILES or name.endswith(".mk"):
                    more.append(make_rules(read(path), words))
                elif number >= direct and not _TOOLING.search(name):
                    continue
                elif "/" in name or name.endswith(".sh"):
                    more.append(_if_shell(name, read(path)))
                paths.add(path)
            if said & {"npm", "pnpm", "yarn", "bun"}:
                more += npm_scripts(read(_joined(folder, "package.json")), words).values()
            fresh = [(folder, text) for text in more if text and (folder, text) not in queue]
            queue += fresh[: max(_MAX_COMMANDS - len(queue), 0)]
    return Reach(frozenset(paths), frozenset(words))


def words_of(text: str) -> set[str]:
    return {*re.findall(r"[\w:./-]+", text), *re.findall(r"[\w-]+", text)}


def make_rules(makefile: str, words: Collection[str]) -> str:
    """A makefile without the targets that a command of these words cannot reach."""
    rules: dict[str, list[str]] = defaultdict(list)
    phony: set[str] = set()
    targets = [""]
    for line in makefile.replace("\\\n", " ").split("\n"):
        if not line.strip() or line.lstrip().startswith("#"):
            continue
        if rule := _RULE.match(line):
            targets = rule[1].split()[:20]
            if targets == [".PHONY"]:
                phony.update(rule[2].split())
                continue
        elif not line.startswith("\t"):
            rules[""].append(line)
            continue
        for target in targets:
            rules[target].append(line)
    default = [target for target in rules if target and target[0] != "."][:1]
    special = [target for target in rules if re.search(r"^$|^\.|[%$]", target)]
    kept = _reached({t: "\n".join(lines) for t, lines in rules.items()}, words, *default, *special)
    return "\n".join([*kept.values(), *(f".PHONY: {each}" for each in kept if each in phony)])


def npm_scripts(package: str, words: Collection[str]) -> dict[str, str]:
    """Those that a command of these words reaches, and those that run with them."""
    try:
        scripts = {name: str(text) for name, text in json.loads(package)["scripts"].items()}
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        return {}
    named = {*_reached(scripts, words, "test"), "install", "prepare"}
    return _reached(scripts, [stage + name for name in named for stage in ("", "pre", "post")])


def _reached(texts: dict[str, str], words: Collection[str], *always: str) -> dict[str, str]:
    found = {name for name in texts if name in words} | {name for name in always if name in texts}
    queue = list(found)
    for name in queue:
        more = [word for word in words_of(texts[name]) if word in texts and word not in found]
        found.update(more)
        queue += more
    return {name: texts[name] for name in sorted(found)}


def _programs(command: str) -> Iterator[str]:
    for line in command.replace("$(MAKE)", "make").split("\n"):
        for module, word in _RUNS.findall(line[:1000]):
            folder = word.replace(".", "/")
            yield from (f"{folder}.py", f"{folder}/__main__.py") if module else (word,)
            yield from _TASK_FILES.get(word, ())


def _if_shell(name: str, text: str) -> str:
    return text if name.endswith(".sh") or re.match(r"#!.*sh\b", text) else ""


def _joined(folder: str, name: str) -> str:
    return posixpath.normpath(posixpath.join(folder, name))
