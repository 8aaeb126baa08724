"""The docs name every code, key and flag that deck has, and their links lead somewhere."""

import ast
import re
from pathlib import Path
from typing import get_args

import pytest
from pydantic.alias_generators import to_camel

from deck.cli.parser import parse
from deck.core.authored import keys_of
from deck.core.config import Config
from deck.core.evidence import FailureKind
from deck.core.gates import GateStatus
from deck.core.keymap import ACTIONS
from deck.core.policy import ForgeCheck, Gate, Policy
from deck.core.strength import HookState

ROOT = Path(__file__).parent.parent
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(DOCS.rglob("*.md"))]
# Codes that are put together at run time, by their fixed start.
FAMILIES = {"hook_": {f"hook_{state}" for state in get_args(HookState) if state != "ok"}}


@pytest.fixture(scope="module")
def modules():
    """Every node of every module."""
    sources = sorted((ROOT / "deck").rglob("*.py"))
    return [list(ast.walk(ast.parse(path.read_bytes()))) for path in sources]


def of_kind(nodes, kind):
    return [node for node in nodes if isinstance(node, kind)]


def code_position(definition):
    """Which argument of a function or a class is a `code` that is text, if any."""
    if isinstance(definition, ast.FunctionDef):
        named = [(arg.arg, arg.annotation) for arg in definition.args.args if arg.arg != "self"]
    else:
        for method in of_kind(definition.body, ast.FunctionDef):
            if method.name == "__init__":
                return code_position(method)
        fields = of_kind(definition.body, ast.AnnAssign)
        named = [(field.target.id, field.annotation) for field in fields]
    for position, (name, annotation) in enumerate(named):
        if name == "code" and not ast.unparse(annotation).startswith("int"):
            return position
    return None


def assignments(nodes):
    """Each name with a value that it may take."""
    for node in of_kind(nodes, ast.Assign):
        target = node.targets[0]
        choices = [node.value]
        if isinstance(node.value, ast.IfExp):
            choices = [node.value.body, node.value.orelse]
        for value in choices:
            if isinstance(target, ast.Name):
                yield target.id, value
            elif isinstance(target, ast.Tuple) and isinstance(value, ast.Tuple):
                yield from zip(map(ast.unparse, target.elts), value.elts, strict=False)


def spellings(node, assigned):
    """A code that is only handed on, such as `cause.code`, is found where it is first written."""
    match node:
        case ast.Constant(str(code)) if code:
            return {code}
        case ast.IfExp():
            return spellings(node.body, assigned) | spellings(node.orelse, assigned)
        case ast.Name(name):
            values = [value for other, value in assigned if other == name]
            return {code for value in values for code in spellings(value, [])}
        case ast.JoinedStr([ast.Constant(start), *_]) if start in FAMILIES:
            return FAMILIES[start]
        case ast.JoinedStr():
            pytest.fail(f"List the codes of {ast.unparse(node)} in FAMILIES.")
    return set()


def codes_in(modules):
    def positions(nodes):
        definitions = of_kind(nodes, ast.FunctionDef | ast.ClassDef)
        return {each.name: code_position(each) for each in definitions if each.name != "__init__"}

    shared = {n: at for nodes in modules for n, at in positions(nodes).items() if at is not None}
    constants = [pair for nodes in modules for pair in assignments(nodes) if pair[0].isupper()]
    found = set()
    for nodes in modules:
        takers, assigned = shared | positions(nodes), [*assignments(nodes), *constants]
        for call in of_kind(nodes, ast.Call):
            at = takers.get(getattr(call.func, "id", None) or getattr(call.func, "attr", None))
            given = [keyword.value for keyword in call.keywords if keyword.arg == "code"]
            for node in given or (call.args[at : at + 1] if at is not None else ()):
                found |= spellings(node, assigned)
    return found


def documented_codes():
    return set(re.findall(r"^\| `(\w+)` \|", (DOCS / "codes.md").read_text("utf-8"), re.MULTILINE))


def test_a_code_is_found_however_it_is_passed():
    source = """
        class Gap:
            source: str
            code: str
        def error(code: str, path: str): ...
        def leave(code: int): ...
        LAST = "constant"
        code, verb = ("first", "x") if x else ("second", "x")
        Gap("x", "positional"), Gap(code="keyword"), error(code, "x"), error(LAST), leave("x")
    """
    nodes = list(ast.walk(ast.parse(source.replace("\n        ", "\n").strip())))

    assert codes_in([nodes]) == {"positional", "keyword", "first", "second", "constant"}


def test_every_code_has_a_row(modules):
    codes = codes_in(modules)

    assert {"bad_syntax", "claim_contradicted", "conflict", "history_rewritten"} <= codes
    assert sorted(codes - documented_codes()) == [], "Add these to docs/codes.md."


def test_no_row_outlives_its_code(modules):
    written = {node.value for nodes in modules for node in of_kind(nodes, ast.Constant)}

    assert sorted(documented_codes().difference(written, *FAMILIES.values())) == []


def test_every_setting_and_gate_status_is_described():
    keys = [key for model in (Policy, Gate, ForgeCheck) for key in keys_of(model)]
    settings = [*map(to_camel, Config.model_fields), *ACTIONS]
    words = [*get_args(GateStatus), *get_args(FailureKind)]

    for page, names in (
        ("policy.md", keys),
        ("configuration.md", settings),
        ("commands.md", words),
    ):
        text = (DOCS / page).read_text("utf-8")
        assert [name for name in names if f"`{name}`" not in text] == [], page


def test_every_command_and_flag_is_described(capsys):
    text = (DOCS / "commands.md").read_text("utf-8")
    for command in parse([]).commands:
        with pytest.raises(SystemExit):
            parse([command, "--help"])
        flags = set(re.findall(r"--[a-z-]+", capsys.readouterr().out)) - {"--help"}
        rows = " ".join(re.findall(rf"^\| `deck {command}\b.*", text, re.MULTILINE))

        assert rows, f"Add deck {command} to docs/commands.md."
        assert sorted(flag for flag in flags if flag not in rows) == [], command


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text("utf-8"), flags=re.DOTALL | re.MULTILINE)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_lead_somewhere(page):
    text = re.sub(r"`[^`\n]*`", "", prose(page))
    links = re.findall(r'(?:\]\(|(?:src|href)="|^\[[^]]+\]: )([^)"\s]+)', text, re.MULTILINE)

    for link in (link for link in links if not re.match(r"\w+:", link)):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page

        assert target.exists(), link
        assert not anchor or target.suffix != ".md" or anchor in anchors(target), link
