"""Lines that deserve a careful look. Only the place and the kind are given, never the text."""

import re
from collections.abc import Iterable

from deck.core.changes import role_of
from deck.core.text import count
from deck.engine.context import secrets
from deck.engine.context.changes import added_lines, branch_span
from deck.engine.context.scene import Hit, Snapshot
from deck.engine.context.section import Section

# The gravest first, in what Python's and git's regular expressions have in common.
_KINDS = {
    "a private key": secrets.PRIVATE_KEY,
    "an access token": secrets.TOKEN,
    "a password or key in plain text": secrets.CREDENTIAL,
    "text run as code": r"(^|[^a-z0-9_.])(eval|exec)\(|new Function\(",
    "a shell command": (
        r"shell *[=:] *true|os\.(system|popen)\(|exec[S]ync\(|child_process\.exec\("
        r"|getRuntime\(\)\.exec|shell_exec\(|(curl|wget) [^|]*\| *(sudo )?(ba)?sh"
    ),
    "SQL built from text": (
        r"""(execute|query|raw)\( *(f["']|`[^`]*\$\{|["'][^"]*["'] *(%|\+|\.format))"""
        r"""|["'](select .* from|insert into|delete from|update .* set) .*["'] *(%|\+|\.format)"""
        r"""|f["'](select .* from|insert into|delete from|update .* set) .*\{"""
    ),
    "unsafe deserialisation": (
        r"(pickle|marshal)\.loads?\(|yaml\.(unsafe_)?load\(|unserialize\(|ObjectInput[S]tream"
    ),
    "a certificate check turned off": (
        r"(verify|rejectUnauthorized|check_hostname) *[=:] *false|InsecureSkipVerify *: *true"
        r"|_create_unverified_[c]ontext|StrictHostKeyChecking[= ]no"
    ),
    "unescaped HTML": r"\.innerHTML *\+?=|dangerously[S]etInnerHTML|mark_safe\(|v-html[=]",
    "an archive unpacked whole": r"\.extractall\(",
    "a weak hash": r"""(^|[^a-z0-9_])(md5|sha1)(\(|\.new\()|createHash\(["'](md5|sha1)""",
    "access for everyone": r"chmod[ (].*777|allow-origin.{1,6}\*",
}
_CAVEAT = "These are pattern matches: open each line. No match proves nothing."


def risky_lines(snap: Snapshot) -> Section:
    return _sorted_out(snap.search(_KINDS.values(), "-E", "-i"), f"in {snap.where}")


def risky_changes(snap: Snapshot) -> Section:
    span = branch_span(snap)
    added = added_lines(snap, span)
    snap.partial |= len(added) > 20_000
    return _sorted_out(added[:20_000], f"added in {span.words}")


def _sorted_out(hits: Iterable[Hit], where: str) -> Section:
    kinds = [(kind, re.compile(pattern, re.IGNORECASE)) for kind, pattern in _KINDS.items()]
    found = []
    for hit in hits:
        for rank, (kind, pattern) in enumerate(kinds):
            if pattern.search(hit.text[:500]):
                found.append((role_of(hit.path) == "test", rank, hit.path, hit.line, kind))
                break
    items = [f"{secrets.shown(path, 200)}:{line}: {kind}" for *_, path, line, kind in sorted(found)]
    about = f"{count(len(items), 'line')} to look at, {where}. {_CAVEAT}"
    return Section(about, items, "Narrow the search with params.paths.", most=80)
