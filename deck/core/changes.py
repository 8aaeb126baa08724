"""The files that a candidate changes, and the order in which to read them."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

Role = Literal["policy", "config", "test", "source"]
LINK, SUBMODULE, ABSENT = "120000", "160000", "000000"

_CONFIG = re.compile(
    r"""(^|/)(
        \.github/|\.gitlab-ci|\.circleci/|\.ci/|\.buildkite/|\.husky/|\.claude/|\.codex/|\.vscode/
      | (conftest\.py|sitecustomize\.py|noxfile\.py|setup\.(py|cfg)|pyproject\.toml
        |\.?pytest\.(ini|toml)
        |tox\.ini|\.?mypy\.ini|\.?ruff\.toml|\.flake8|\.coveragerc|requirements[^/]*\.txt|[^/]*\.lock
        |package(-lock)?\.json|pnpm-[a-z]+\.yaml|\.npmrc|tsconfig[^/]*\.json|\.[a-z]+rc(\.[a-z]+)?
        |[^/]*\.config\.[cm]?[jt]s|(gnu)?makefile|justfile|jenkinsfile|dockerfile|cargo\.toml
        |go\.(mod|sum)|\.gitattributes|\.gitmodules|\.pre-commit-config\.yaml|\.mcp\.json|codeowners)$
    )""",
    re.VERBOSE | re.IGNORECASE,
)
_TEST = re.compile(
    r"(^|/)((tests?|testing|spec|__tests__|__snapshots__|testdata)/"
    r"|(test[_-][^/]*|tests?\.[a-z]+|[^/]*[._-](test|spec)\.[a-z]+)$)",
    re.IGNORECASE,
)
_ORDER: tuple[Role, ...] = ("policy", "config", "test", "source")


@dataclass(frozen=True)
class FileChange:
    path: str
    old_path: str  # differs from `path` after a rename
    old_mode: str  # git's octal modes; ABSENT on the side where the file does not exist
    new_mode: str
    old_blob: str
    new_blob: str
    added: int | None  # None for a binary file
    removed: int | None

    @property
    def only_retyped(self) -> bool:
        """A file became a link, or the reverse. git shows no lines, though they now mean more."""
        return self.old_blob == self.new_blob and (self.old_mode, self.new_mode).count(LINK) == 1

    @property
    def role(self) -> Role:
        """A test that is renamed into something else still counts as a test."""
        return min(role_of(self.path), role_of(self.old_path), key=_ORDER.index)


def role_of(path: str) -> Role:
    if path.lower().startswith(".deck/"):
        return "policy"
    if _CONFIG.search(path):
        return "config"
    return "test" if _TEST.search(path) else "source"


def in_reading_order(changes: Iterable[FileChange]) -> tuple[FileChange, ...]:
    """Whatever can weaken the evidence comes first."""
    return tuple(sorted(changes, key=lambda change: (_ORDER.index(change.role), change.path)))
