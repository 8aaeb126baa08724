"""What part a changed file plays in the checking of a change."""

import re
from typing import Literal

from deck.core.changes import role_of
from deck.core.gaps.commands import MAKEFILES, Reach, make_rules
from deck.core.gaps.sections import MIXED, changed_section
from deck.core.gaps.texts import Changed
from deck.core.gaps.units import can_parse

Part = Literal[
    "rules",  # says who may merge, and what checks it
    "harness",  # decides which tests run, and how their outcome is read
    "test",
    "settings",  # of a linter, a type checker or coverage
    "source",
]

_RULES = re.compile(
    r"""^\.deck/ | (^|/)(
        \.github/(workflows|actions|hooks|rulesets)/ | \.gitlab-ci | \.circleci/ | \.ci/
      | \.buildkite/ | \.husky/ | \.githooks/ | \.claude/(settings|hooks) | \.codex/
      | (jenkinsfile|codeowners|\.?mcp\.json|\.pre-commit-config\.yaml|lefthook\.ya?ml
         |\.travis\.yml|azure-pipelines\.yml)$
    )""",
    re.VERBOSE | re.IGNORECASE,
)
_HARNESS = re.compile(
    r"""(^|/)(
        _pytest/ | node_modules/ | [^/]*\.(dist|egg)-info/entry_points\.txt$
      | (conftest\.py|(site|user)customize\.py|[^/]*\.pth|\.pytest\.ini|\.?pytest\.toml
         |(jest|vitest|playwright|ava|karma)\.(config|setup|workspace)\.\w+
         |\.mocharc(\.\w+)?|\.taprc|\.npmrc|\.rspec|phpunit\.xml(\.dist)?|nextest\.toml)$
    )""",
    re.VERBOSE | re.IGNORECASE,
)
_SETTINGS = re.compile(
    r"(^|/)(\.?(mypy\.ini|ruff\.toml)|\.flake8|\.coveragerc|\.?pylintrc|pyrightconfig\.json"
    r"|\.(eslint|nyc|c8)rc[.\w]*|\.eslintignore|eslint\.config\.\w+|biome\.jsonc?|tsconfig[^/]*\.json"
    r"|\.?codecov\.ya?ml|\.golangci\.\w+|\.?clippy\.toml)$",
    re.IGNORECASE,
)
_TEST_FOLDER = re.compile(r"(^|/)(tests?|__(tests|mocks|fixtures|snapshots)__|testdata)/")
_SNAPSHOT = (".snap", ".snapshot", ".ambr", ".golden")
_NOT_TEST_DATA = re.compile(
    r"(^|/)(readme[^/]*|requirements[^/]*\.(txt|in)|\.gitignore|license[^/]*)$", re.IGNORECASE
)
_PROSE = (".md", ".rst", ".adoc")
_RUNNERS = {"tox.ini": "tox", "tox.toml": "tox", "noxfile.py": "nox"}
_ORDER: tuple[Part, ...] = ("rules", "harness", "test", "settings", "source")


def part_at(path: str, reach: Reach) -> Part:
    if _RULES.search(path):
        return "rules"
    if _HARNESS.search(path) or _RUNNERS.get(path.rpartition("/")[2]) in reach.words:
        return "harness"
    is_test = _is_test(path)
    # A gate may name a test file itself.
    if path in reach.paths and not (is_test and can_parse(path)):
        return "harness"
    return "test" if is_test else "settings" if _SETTINGS.search(path) else "source"


def part_of(file: Changed, reach: Reach) -> Part:
    """A file that is renamed out of its part still counts in it."""
    name = file.path.rpartition("/")[2]
    if name in MAKEFILES and file.change.old_path == file.path and file.old and file.new:
        same = make_rules(file.old, reach.words) == make_rules(file.new, reach.words)
        if same and file.path in reach.paths:
            return "source"
    parts = {part_at(file.path, reach), part_at(file.change.old_path, reach)}
    if name in MIXED:
        parts.add(changed_section(file, name, reach))
    if file.change.old_path != file.path and file.change.old_path.rpartition("/")[2] in MIXED:
        parts.add("harness")
    return min(parts, key=_ORDER.index)


def _is_test(path: str) -> bool:
    if _NOT_TEST_DATA.search(path):
        return False
    if _TEST_FOLDER.search(path) and not path.startswith(("docs/", "doc/")):
        return True
    # A folder named spec or testing may hold prose.
    prose = path.lower().endswith(_PROSE) or (re.match("docs?/", path) and not can_parse(path))
    return path.endswith(_SNAPSHOT) or (role_of(path) == "test" and not prose)
