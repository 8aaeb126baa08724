"""Checks authored files as they are on disk. It needs no forge and no git, and writes nothing."""

import contextlib
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from deck.core.authored import read_document
from deck.core.config import parse_config
from deck.core.diagnostics import DeckError, Diagnostic, closest, error
from deck.core.plans.model import Plan
from deck.core.plans.reading import read_model, with_lines
from deck.core.plans.remarks import remarks_on
from deck.core.plans.scope import parse_scope
from deck.core.policy import parse_policy
from deck.core.procedures.catalog import KINDS, Catalog, File, catalog_of
from deck.core.procedures.lint import catalog_faults, shadowed_drafts
from deck.lock.document import Document
from deck.lock.quorum import covering
from deck.lock.rules import POLICY_PATH
from deck.paths import config_file
from deck.setup.authored_files import Found, files_named, project_files, project_of
from deck.setup.last_fetched import last_fetched
from deck.store.definitions import builtins
from deck.store.preferences import config_bytes


@dataclass
class Report:
    checked: list[str] = field(default_factory=list)
    diagnostics: list[Diagnostic] = field(default_factory=list)


def validate(paths: Sequence[Path], here: Path) -> Report:
    """What is named, or else the project around `here` and the user's config. Raises DeckError."""
    report = _validate(paths, here)
    if not paths and os.path.exists(config_file()):
        report.checked.append(str(config_file()))
        try:
            parse_config(config_bytes() or b"", str(config_file()))
        except DeckError as cause:
            report.diagnostics += cause.diagnostics
    return report


def _validate(paths: Sequence[Path], here: Path) -> Report:
    home = project_of(here)
    if not paths and not (home / ".deck").is_dir():
        message, advice = f"There is no {POLICY_PATH} to check.", "Run `deck init` to write one."
        return Report([], [Diagnostic("policy_missing", str(home), message, advice)])
    report, projects = Report(), dict[Path, dict[Path, Found]]()
    for path in paths or [home]:
        found, remarks = files_named(here / path, here)
        report.diagnostics += remarks
        for each in found:
            projects.setdefault(each.project or home, {})[each.path] = each
    for project, named in projects.items():
        report.checked += [each.label for each in named.values()]
        report.diagnostics += _check(project, list(named.values()), here)
    if not report.checked and not report.diagnostics:
        advice = "Name a policy, a procedure, a persona, a plan or a folder that holds some."
        raise error("unknown_kind", paths[0], "There is nothing here to check.", advice)
    report.diagnostics.sort(key=lambda each: (each.path, each.line or 0))
    return report


def _check(project: Path, named: list[Found], here: Path) -> Iterator[Diagnostic]:
    """The project's other files are read too, since the named ones may refer to them."""
    paths = {each.path for each in named}
    around = [each for each in project_files(project, here)[0] if each.path not in paths]
    policy = next((each for each in (*named, *around) if each.kind == "policy"), None)
    for each in named:
        if each.problem:
            yield each.problem
        elif each.kind == "plan":
            yield from _plan_faults(each, gate_names(policy))
        elif check := _CHECKS.get(each.kind or ""):
            try:
                yield from check(each)
            except DeckError as cause:
                yield from cause.diagnostics
    drafts = _catalog([each for each in (*around, *named) if each.project])
    elsewhere = _catalog([each for each in named if not each.project])
    found = catalog_faults(elsewhere.over(drafts.over(builtins())), gate_names(policy))
    if drafts.procedures or drafts.personas:
        root, forged = last_fetched(project, _document(policy).value)
        found += shadowed_drafts(forged.over(builtins().over(drafts)), root)
    labels = {each.label for each in named}
    yield from (each for each in found if each.path in labels)


def _policy_faults(file: Found) -> Iterator[Diagnostic]:
    policy = parse_policy(file.data, file.label)
    if not (policy.gates or policy.checks or policy.allow_no_gates):
        message = "The policy has no gates, so nothing can be merged."
        advice, line = "Add a gate, or set allowNoGates.", _document(file).line_of(("gates",))
        yield Diagnostic("no_gates", file.label, message, advice, "warning", line)
    if policy.approvals and not covering(policy.rules.approvals, [POLICY_PATH]):
        message = "No rule covers the policy itself, so any one reviewer can remove these rules."
        advice, line = "Add .deck/ to a rule's paths.", _document(file).line_of(("approvals",))
        yield Diagnostic("policy_unguarded", file.label, message, advice, "warning", line)


def _config_faults(file: Found) -> Iterator[Diagnostic]:
    parse_config(file.data, file.label)
    yield from ()


def _scope_faults(file: Found) -> Iterator[Diagnostic]:
    parse_scope(file.data, file.label)
    yield from ()


def _plan_faults(file: Found, gates: list[str] | None) -> Iterator[Diagnostic]:
    plan, faults = read_model(Plan, file.data, file.label)
    remarks = list(remarks_on(plan, file.label, gates)) if plan else []
    yield from (found for _, found in (*faults, *with_lines(remarks, file.data)))


# The kinds that stand alone. Each check may also raise DeckError.
_CHECKS: dict[str, Callable[[Found], Iterator[Diagnostic]]] = {
    "policy": _policy_faults,
    "config": _config_faults,
    "scope": _scope_faults,
}


def _catalog(files: list[Found]) -> Catalog:
    return catalog_of(
        File(kind, "draft", each.label, each.data)
        for each in files
        for kind in KINDS
        if each.kind == kind and not each.problem
    )


def _document(file: Found | None) -> Document:
    with contextlib.suppress(DeckError):
        return read_document(file.data, file.label) if file else Document()
    return Document()


def gate_names(policy: Found | None) -> list[str] | None:
    """Even from a policy with faults. None where they cannot be known."""
    if not isinstance(value := _document(policy).value, dict):
        return None
    gates = value.get(closest("gates", value, 0.7) or "") or {}
    return list(gates) if isinstance(gates, dict) else None
