"""The part of a policy that the lock enforces: which branches, and who may sign what."""

from __future__ import annotations

import base64
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from deck.lock.document import DocumentError, load
from deck.lock.overrides import Allowance
from deck.lock.patterns import check_patterns
from deck.lock.quorum import Quorum

POLICY_PATH = ".deck/policy.yaml"
POLICY_VERSION = 1

# What `git check-ref-format --branch` refuses.
_BAD_BRANCH = re.compile(
    r"[\x00-\x20\x7f~^:?*\[\\]|\.\.|@\{|//|^[/.-]|/\.|[/.]$|\.lock(/|$)|^@$|^HEAD$|^refs/"
)
_KEY_TYPE = re.compile(r"(ssh|ecdsa|sk)-[a-z0-9@.-]+")


@dataclass(frozen=True)
class Rules:
    protected: tuple[str, ...]
    reviewers: Mapping[str, tuple[str, ...]]  # name -> keys, each `type base64`
    gates: tuple[str, ...] = ()
    approvals: tuple[Quorum, ...] = ()
    overrides: tuple[Allowance, ...] = ()

    def reviewer_with(self, key: str) -> str | None:
        return next((name for name, keys in self.reviewers.items() if key in keys), None)


def is_branch_name(name: str) -> bool:
    return bool(name) and not _BAD_BRANCH.search(name)


def public_key(line: object) -> str:
    """`type base64`, without the comment. Raises ValueError unless it is an SSH public key."""
    words = line.split() if isinstance(line, str) else []
    if len(words) >= 2 and _KEY_TYPE.fullmatch(words[0]):
        try:
            blob = base64.b64decode(words[1], validate=True)
        except ValueError:
            blob = b""
        fields = _fields(blob)
        if len(fields) >= 2 and fields[0] == words[0].encode():
            return f"{words[0]} {base64.b64encode(blob).decode()}"
    raise ValueError("This is not an SSH public key. Paste the whole line of the .pub file.")


def _fields(blob: bytes) -> list[bytes]:
    """A key's length-prefixed fields, or none if it was cut short."""
    fields = []
    while blob:
        end = 4 + int.from_bytes(blob[:4], "big")
        if end > len(blob):
            return []
        fields.append(blob[4:end])
        blob = blob[end:]
    return fields


def branches(value: object) -> tuple[str, ...]:
    items = value if isinstance(value, list) else [value]
    names = tuple(str(item) for item in items if type(item) in (str, int, float))
    if not names or len(names) != len(items):
        raise ValueError("List at least one branch, such as [main].")
    for name in names:
        if not is_branch_name(name):
            raise ValueError(f'"{name}" is not a branch name. Give short names, not patterns.')
    return tuple(dict.fromkeys(names))


def keys(value: object) -> tuple[str, ...]:
    """One key, or a list of them."""
    return tuple(map(public_key, value if isinstance(value, list) and value else [value]))


def names(value: object) -> tuple[str, ...]:
    """One name, or a list of them. An empty list would read as either nobody or anybody."""
    items = value if isinstance(value, list) else [value]
    if not items or any(type(item) not in (str, int, float) for item in items):
        raise ValueError("Give a name, or a list of at least one.")
    return tuple(dict.fromkeys(map(str, items)))


def patterns(value: object) -> tuple[str, ...]:
    items = value if isinstance(value, list) else [value]
    if any(type(item) not in (str, int, float) for item in items):
        raise ValueError("Give a pattern such as src/, or a list of them.")
    found = tuple(map(str, items))
    check_patterns(found)
    return found


def head_count(value: object) -> int:
    if not re.fullmatch(r"[1-9][0-9]?", str(value)):
        raise ValueError("Give a number of reviewers, from 1 to 99.")
    return int(str(value))


def entries(value: object) -> list[Any]:
    """A list of rules. A single one needs no dash."""
    return value if isinstance(value, list) else [] if value is None else [value]


def read_rules(policy: bytes) -> Rules:
    """Raises ValueError. Keys that the lock has no use for are left to the full check."""
    try:
        value = load(policy).value
    except DocumentError as cause:
        raise ValueError(str(cause)) from None
    version = value.get("version") if isinstance(value, dict) else None
    if type(version) is int and version > POLICY_VERSION:
        raise ValueError(f"It is format version {version} (newer_version). Upgrade deck.")
    if version not in (POLICY_VERSION, "1"):
        raise ValueError(f"The policy must say `version: {POLICY_VERSION}`.")
    reviewers = value.get("reviewers")
    if not isinstance(reviewers, dict) or not reviewers:
        raise ValueError("The policy names no reviewer.")
    gates = value.get("gates") or {}
    if not isinstance(gates, dict):
        raise ValueError("The policy's gates must be a mapping.")
    rules = Rules(
        branches(value.get("protected")),
        {name: keys(held) for name, held in reviewers.items()},
        tuple(gates),
        tuple(Quorum(**each) for each in _section(value, "approvals")),
        tuple(Allowance(**each) for each in _section(value, "overrides")),
    )
    for quorum in rules.approvals:
        quorum.check(rules.reviewers)
    for allowance in rules.overrides:
        allowance.check(rules.reviewers, rules.gates)
    return rules


def _section(policy: dict[str, Any], section: str) -> Iterator[dict[str, Any]]:
    """An unknown key is refused, since it may be a demand that only a later deck can enforce."""
    readers: dict[str, Callable[[object], object]] = {"reviewers": names}
    if section == "approvals":
        readers.update(paths=patterns, count=head_count)
    else:
        readers.update(gates=names, gaps=names)
    for entry in entries(policy.get(section)):
        if not isinstance(entry, dict) or ("paths" in readers and "paths" not in entry):
            raise ValueError(f"A rule under `{section}` is incomplete.")
        if unknown := entry.keys() - readers.keys():
            raise ValueError(f"This lock does not know `{min(unknown)}` under `{section}`.")
        yield {key: readers[key](written) for key, written in entry.items()}
