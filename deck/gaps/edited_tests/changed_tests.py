"""Gathers a change's test code wherever it lives, and the versions of it that comparisons run."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from deck.gaps.changed_file import ChangedFile
from deck.gaps.edited_tests.inline_tests import InlineTests, may_have_inline_tests
from deck.gaps.edited_tests.renames import find_renames
from deck.gaps.edited_tests.unit_edits import MAX_PARSED, FileUnits, TestEdits, edits_of
from deck.gaps.languages import can_parse, parse


class Rewritten(NamedTuple):
    """A file of a comparison tree that neither the base nor the candidate has in this form."""

    path: str
    mode: str
    text: str
    instead_of: str | None = None  # the path to remove


@dataclass(frozen=True)
class ChangedTests:
    """What a change does to tests, apart from following the source's renames."""

    edits: TestEdits = field(default_factory=TestEdits)
    harness: tuple[ChangedFile, ...] = ()  # without the files whose code is the same
    old_tests: tuple[Rewritten, ...] = ()  # to put in the tree of that comparison run
    old_source: tuple[Rewritten, ...] = ()
    changes_source: bool = False  # apart from the tests in it


def read_changed_tests(by_role: Mapping[str, Sequence[ChangedFile]]) -> ChangedTests:
    """Compare the test files, the harness, and the tests inside the changed source files."""
    tests, harness = by_role["test"], by_role["harness"]
    sources = list(_within_budget(by_role["source"]))
    mixed = [file for file in sources if may_have_inline_tests(file) and _inline_tests_differ(file)]
    renames = find_renames(sources, [*tests, *harness, *mixed])
    parsed = {file.path for file in _within_budget([*tests, *harness])} | {f.path for f in mixed}

    def compared(file: ChangedFile) -> ChangedFile:
        is_parsed = file.path in parsed
        return replace(file, old=renames.applied(file, aliases=True)) if is_parsed else file

    inline = [
        FileUnits(each, *(side.units for side in _sides(each))) for each in map(compared, mixed)
    ]
    edits = edits_of(map(compared, tests), inline, {**renames.aliases, **renames.names})
    old_tests, old_source, only_tests = [], [], set()
    for file in (each for each in (*tests, *harness) if each.path in parsed and not each.is_new):
        text, path, change = renames.applied(file), renames.path_for(file), file.change
        if text and (text, path) != (file.old, change.old_path):
            old_tests.append(Rewritten(path, change.old_mode, text, change.old_path))
    for file in mixed:
        old, new = _sides(file)
        if old.has_same_source(new):
            only_tests.add(file.path)
        elif text := old.with_tests_of(new, doctests=False):
            old_source.append(Rewritten(file.change.old_path, file.change.old_mode, text))
        # Tests that moved with their subject would not compile where they were.
        if file.path not in edits.relocated:
            old = InlineTests.read(file.change.old_path, renames.applied(file))
            if text := new.with_tests_of(old, doctests=True):
                old_tests.append(Rewritten(file.path, file.change.new_mode, text))
    # These count as test files, so that a failure with their old text still raises a gap.
    same = {f.path: f for f in harness if f.path in parsed and _has_same_code(compared(f))}
    return ChangedTests(
        replace(edits, files=(*edits.files, *same.values())),
        tuple(file for file in harness if file.path not in same),
        tuple(filter(_is_faithful, old_tests)),
        tuple(filter(_is_faithful, old_source)),
        changes_source=any(file.path not in only_tests for file in by_role["source"]),
    )


def _within_budget(files: Sequence[ChangedFile]) -> Iterator[ChangedFile]:
    budget = MAX_PARSED
    for file in files:
        size = len(file.old or "") + len(file.new or "")
        if can_parse(file.change.old_path) and size <= budget:
            budget -= size
            yield file


def _sides(file: ChangedFile) -> tuple[InlineTests, InlineTests]:
    return InlineTests.read(file.change.old_path, file.old), InlineTests.read(file.path, file.new)


def _inline_tests_differ(file: ChangedFile) -> bool:
    old, new = _sides(file)
    return not old.has_same_tests(new)


def _has_same_code(file: ChangedFile) -> bool:
    """Return whether only a file's layout, its comments and the order of its imports changed."""
    change = file.change
    if not (file.old and file.new) or (change.old_path, change.old_mode) != (
        file.path,
        change.new_mode,
    ):
        return False
    code = _code(file.path, file.old)
    return code is not None and code == _code(file.path, file.new)


def _code(path: str, text: str) -> object:
    if not (source := parse(path, text)) or source.has_errors:
        return None
    imports, tokens = set(), []
    for node in source.root.children:
        if units := source.language.imports(source, node):
            imports |= {(unit.defines, unit.body) for unit in units}
        elif statement := source.tokens(node):
            tokens.append(statement)
    return imports, tokens


def _is_faithful(file: Rewritten) -> bool:
    """Return whether the text has all of the file's bytes. Those that are not UTF-8 were lost."""
    return "\ufffd" not in file.text
