"""Follows a gate's command into the scripts, make targets and npm scripts that it reaches."""

import json
import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import NamedTuple

from deck.model.gates import is_test_gate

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
# A script may also run the product, which stays source. Only these paths count as tooling.
_TOOLING = re.compile(
    r"(^|/)(\.?ci|scripts?|tools?)/|\.(sh|bash|mk)$|^(pytest|unittest|coverage)(\.py|/)"
    r"|(^|/)run[_-]?tests?(\.\w+)?$"
)
_MAX_COMMANDS = 40
_CHECKER = re.compile(
    r"(?<![\w.-])(ruff|flake8|pylint|mypy|(based)?pyright|black|isort|bandit|lint-imports|ty check"
    r"|eslint|oxlint|biome|prettier|stylelint|xo|(vue-)?tsc|check-coverage|coverage report"
    r"|golangci[-_]lint|staticcheck|gofmt|gofumpt|goimports|revive|vet"
    r"|clippy|rustfmt|cargo (fmt|check)|shellcheck)(?![\w./-])",
    re.IGNORECASE,
)
_NO_EFFECT = re.compile(r"[\s@+-]*((true|:|exit|echo|printf|cd|set)(\s[^<>`(]*)?|#.*|\.PHONY.*)?")
_RUNS_TASK = re.compile(r"[\s@+-]*(\$\(MAKE\)|make|npm|pnpm|yarn|bun|run-[sp]|npm-run-all)\s(.*)")


class GateScripts(NamedTuple):
    """The files and the command words that the gates reach, directly or through scripts."""

    paths: frozenset[str] = frozenset()  # files that would run, whether or not they exist
    words: frozenset[str] = frozenset()  # the words of every command that would run


def find_gate_scripts(commands: Iterable[str], read: Callable[[str], str]) -> GateScripts:
    """Follow the gates' commands. `read` returns a file's text on the base, or an empty string."""
    queue = [("", command) for command in commands]
    gate_commands = len(queue)
    paths: set[str] = set()
    words: set[str] = set()
    for number, (start_folder, command) in enumerate(queue):
        command_words = _words_of(command)
        words |= command_words
        for folder in dict.fromkeys(
            [start_folder, *(_join(start_folder, f) for f in _FOLDER.findall(command))]
        ):
            nested = []
            for name in _programs(command):
                path = _join(folder, name)
                if name in MAKEFILES or name.endswith(".mk"):
                    nested.append(make_rules(read(path), words))
                elif number >= gate_commands and not _TOOLING.search(name):
                    continue
                elif "/" in name or name.endswith(".sh"):
                    nested.append(_shell_text(name, read(path)))
                paths.add(path)
            if command_words & {"npm", "pnpm", "yarn", "bun"}:
                nested += npm_scripts(read(_join(folder, "package.json")), words).values()
            unseen = [(folder, text) for text in nested if text and (folder, text) not in queue]
            queue += unseen[: max(_MAX_COMMANDS - len(queue), 0)]
    return GateScripts(frozenset(paths), frozenset(words))


def _words_of(text: str) -> set[str]:
    return {*re.findall(r"[\w:./-]+", text), *re.findall(r"[\w-]+", text)}


def make_rules(makefile: str, words: Collection[str]) -> str:
    """Return a makefile without the targets that a command with these words cannot reach."""
    return "\n".join(make_targets(makefile, words).values())


def make_targets(makefile: str, words: Collection[str]) -> dict[str, str]:
    """Return the rule of each target that these words reach. Other lines are under `""`."""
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
    reached = _reachable(
        {t: "\n".join(lines) for t, lines in rules.items()}, words, *default, *special
    )
    return {t: f"{text}\n.PHONY: {t}" if t in phony else text for t, text in reached.items()}


def npm_scripts(package: str, words: Collection[str]) -> dict[str, str]:
    """Return the scripts that a command with these words reaches, with their pre and post hooks."""
    try:
        scripts = {name: str(text) for name, text in json.loads(package)["scripts"].items()}
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        return {}
    named = {*_reachable(scripts, words, "test"), "install", "prepare"}
    return _reachable(scripts, [stage + name for name in named for stage in ("", "pre", "post")])


def changes_only_checkers(name: str, old: Mapping[str, str], new: Mapping[str, str]) -> bool:
    """Whether a script or make target runs only checkers, both before and after its change.

    A make target may have other prerequisites, if the change leaves those alone.
    """
    (needed, before), (needs, after) = (
        _split_rule(name, each.get(name, "")) for each in (old, new)
    )
    verdicts = [
        *_are_checkers(before, old, {name}),
        *_are_checkers(after, new, {name}),
        *(each for task in needed - needs for each in _task_verdicts(task, old, {name})),
        *(each for task in needs - needed for each in _task_verdicts(task, new, {name})),
    ]
    return bool(verdicts) and all(verdicts)


def _split_rule(name: str, text: str) -> tuple[set[str], str]:
    """Return a make rule's prerequisites and its recipe. A script has only a recipe."""
    first, _, rest = text.partition("\n")
    rule = _RULE.match(first)
    if rule and name in rule[1].split() and ";" not in first:
        return set(rule[2].partition("#")[0].split()), rest
    return set(), text


def _are_checkers(script: str, tasks: Mapping[str, str], seen: set[str]) -> Iterator[bool]:
    """Yield, for each command that has an effect, whether it is a checker."""
    for command in re.split(r"[;&|\n]+", re.sub(r"\\\n|\d?>&\d", " ", script)):
        if _NO_EFFECT.fullmatch(command):
            continue
        runs = _RUNS_TASK.fullmatch(command)
        if named := [word for word in (runs[2].split() if runs else ()) if word in tasks]:
            for task in named:
                yield from _task_verdicts(task, tasks, seen)
        else:
            yield bool(_CHECKER.search(command)) and not is_test_gate("", command)


def _task_verdicts(name: str, tasks: Mapping[str, str], seen: set[str]) -> Iterator[bool]:
    if name not in tasks or len(seen) > _MAX_COMMANDS:
        yield False
    elif name not in seen:
        seen.add(name)
        prerequisites, recipe = _split_rule(name, tasks[name])
        yield from _are_checkers(recipe, tasks, seen)
        for each in prerequisites:
            yield from _task_verdicts(each, tasks, seen)


def _reachable(texts: dict[str, str], words: Collection[str], *always: str) -> dict[str, str]:
    """Return the entries that `words` or `always` name, and those that they name in turn."""
    reached = {name for name in texts if name in words} | {name for name in always if name in texts}
    queue = list(reached)
    for name in queue:
        nested = [word for word in _words_of(texts[name]) if word in texts and word not in reached]
        reached.update(nested)
        queue += nested
    return {name: texts[name] for name in sorted(reached)}


def _programs(command: str) -> Iterator[str]:
    """Yield the names of the files that a shell command may run."""
    for line in command.replace("$(MAKE)", "make").split("\n"):
        for module, word in _RUNS.findall(line[:1000]):
            folder = word.replace(".", "/")
            yield from (f"{folder}.py", f"{folder}/__main__.py") if module else (word,)
            yield from _TASK_FILES.get(posixpath.basename(word), ())


def _shell_text(name: str, text: str) -> str:
    return text if name.endswith(".sh") or re.match(r"#!.*sh\b", text) else ""


def _join(folder: str, name: str) -> str:
    return posixpath.normpath(posixpath.join(folder, name))
