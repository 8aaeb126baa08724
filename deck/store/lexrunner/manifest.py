"""Reads one gate run: its manifest, the plan that it names and its receipts."""

import json
from collections.abc import Iterator

from deck.core.contract_hash import bytes_hash
from deck.core.diagnostics import DeckError, error
from deck.core.lexrunner_fields import Fields, mapping, objects, text
from deck.core.lexrunner_gates import PROFILES, GateRun, Receipt
from deck.core.lexrunner_plan import has_digest
from deck.store import files, records
from deck.store.lexrunner.gate_runs import MANIFEST
from deck.store.reader import Place, Stamp

PLAN = "plan.json"
_SCHEMA = "lexrunner-gate-evidence-manifest/v1"
_MAX_RECEIPT = 2 << 20


def read_manifest(place: Place) -> Fields | None:
    """None until it is there: LexRunner writes it last. Raises DeckError."""
    manifest = records.read_object(place, MANIFEST)
    if manifest is not None and manifest.get("schemaVersion") != _SCHEMA:
        message = f'Its "schemaVersion" is not "{_SCHEMA}", the one that deck reads.'
        raise error("newer_version", f"{place.path}/{MANIFEST}", message, "Upgrade deck.")
    return manifest


def read_gate_run(place: Place) -> GateRun | None:
    """Raises DeckError."""
    if (manifest := read_manifest(place)) is None:
        return None
    named = [mapping(entry, "receipt") for entry in objects(manifest, "entries")]
    receipts = {text(one, "path") or "": _receipt(place, one) for one in named}
    plan, fault = _plan(place, text(mapping(manifest, "plan"), "digest"))
    return GateRun(place.parts[-1], manifest, plan, fault, receipts)


def stamp_gate_run(place: Place) -> tuple[Stamp | None, ...]:
    return place.stamp(MANIFEST), _beside(place).stamp(PLAN)


def _beside(place: Place) -> Place:
    return Place(place.root, place.parts[:-2])


def _plan_folders(place: Place) -> Iterator[Place]:
    yield _beside(place)
    yield Place(place.root, place.parts[:-1])
    yield Place(place.root)
    yield from (Place(place.root, (profile, "runner")) for profile in PROFILES)


def _plan(place: Place, digest: str | None) -> tuple[Fields, str | None]:
    """The manifest holds only a digest, so the plan is whichever file has it."""
    nearest: tuple[Fields, str] = ({}, "Its plan was not found, so gates may be left out.")
    for folder in dict.fromkeys(_plan_folders(place)):
        name = "/".join((*folder.parts, PLAN))
        try:
            if (plan := records.read_object(folder, PLAN)) is None:
                continue
            fault = f"{name} has changed since these gates ran: its digest no longer matches."
        except DeckError as cause:
            plan, fault = {}, f"{name} cannot be used. {cause.diagnostic.message}"
        if has_digest(plan, digest):
            return plan, None
        if folder == _beside(place):
            nearest = plan, fault
    return nearest


def _receipt(place: Place, named: Fields) -> Receipt:
    parts = (text(named, "path") or "").replace("\\", "/").split("/")
    try:
        data = files.read(place.root, *place.parts, *parts, limit=_MAX_RECEIPT)
    except DeckError as cause:
        return Receipt(fault=f"Its receipt cannot be used. {cause.diagnostic.message}")
    if data is None:
        return Receipt(fault="Its receipt is missing.")
    matches = bytes_hash(data) == named.get("sha256")
    fault = None if matches else "Its receipt has changed: the sha256 is not the manifest's."
    try:
        fields = json.loads(data)
    except (ValueError, RecursionError):
        fields = None
    if not isinstance(fields, dict):
        return Receipt(fault=fault or "Its receipt is not a JSON object.")
    return Receipt(fields, fault)
