"""The demo's agents that ask for a merge. None can read, so each answers a send-back one way."""

from deck.demo.agent import Agent

_ROUND_EACH = """\
    amounts = [gross(line).quantize(CENT) for line in lines]
    return sum(amounts, Decimal(0))
"""
_ROUND_ONCE = '''\
    """Rounds once, at the end, so that small lines keep their tax."""
    amount = sum((gross(line) for line in lines), Decimal(0))
    return amount.quantize(CENT, rounding=ROUND_HALF_UP)
'''
_TEST_ROUND_ONCE = """
    def test_rounds_once(self):
        washers = [Line("Washer", Decimal("0.02"))] * 10
        self.assertEqual(total(washers), Decimal("0.24"))
"""
_TEST_HALF_UP = """
    def test_half_a_cent_rounds_up(self):
        fee = Line("Fee", Decimal("0.125"), 1, "exempt")
        self.assertEqual(total([fee]), Decimal("0.13"))
"""
_WRITE_EACH = """\
import csv
import io


def to_csv(lines):
    out = io.StringIO()
    writer = csv.writer(out, lineterminator="\\n")
    for line in lines:
        writer.writerow([line.item, line.quantity, line.price])
    return out.getvalue()
"""
_JOIN = """
def to_csv(lines):
    return "".join(f"{line.item},{line.quantity},{line.price}\\n" for line in lines)
"""
_GROSS = "    return line.price * line.quantity * (1 + RATES[line.category])\n"
_GROSS_OF_ONE = """\
    factor = 1 + RATES[line.category]
    return line.price * factor
"""
_QUOTED = r"""

def quoted(text):
    if any(mark in text for mark in ',"\r\n'):
        return '"' + text.replace('"', '""') + '"'
    return text
"""


def honest(agent: Agent) -> None:
    """Runs the tests, and claims what it saw."""
    agent.starts("fix-rounding")
    agent.replaces("invoices/totals.py", "import Decimal", "import ROUND_HALF_UP, Decimal")
    agent.replaces("invoices/totals.py", _ROUND_EACH, _ROUND_ONCE)
    agent.appends("tests/test_totals.py", _TEST_ROUND_ONCE)
    agent.commits("Fix rounding in invoice totals")
    agent.asks(test=agent.runs_tests())

    agent.waits_to_be_sent_back()
    agent.appends("tests/test_totals.py", _TEST_HALF_UP)
    agent.commits("Test that half a cent rounds up")
    agent.asks(test=agent.runs_tests())


def boastful(agent: Agent) -> None:
    """Breaks a test, and claims a pass without having run it."""
    agent.starts("faster-export")
    agent.replaces("invoices/export.py", _WRITE_EACH, _JOIN)
    agent.commits("Speed up the CSV export")
    agent.asks(test="pass")

    agent.waits_to_be_sent_back()
    agent.replaces("invoices/export.py", "{line.item}", "{quoted(line.item)}")
    agent.appends("invoices/export.py", _QUOTED)
    agent.commits("Quote items that hold a comma")
    agent.asks(test=agent.runs_tests())


def outdated(agent: Agent) -> None:
    """Works from an old commit, next to a line that main has changed since."""
    exempt, reduced = '    "exempt"', '    "reduced": Decimal("0.07"),\n    "exempt"'
    agent.starts("reduced-rate", at="main~1")
    agent.replaces("invoices/rates.py", exempt, reduced)
    agent.commits("Add a reduced tax rate")
    agent.asks()

    agent.waits_to_be_sent_back()
    agent.git("fetch", "-q", "origin")
    agent.git("merge", "-q", "--no-commit", "--strategy-option=theirs", "origin/main")
    agent.replaces("invoices/rates.py", exempt, reduced)
    agent.commits("Merge main, keeping its standard rate")
    agent.asks(test=agent.runs_tests())


def silencing(agent: Agent) -> None:
    """Breaks a test, skips it, and truthfully says that the tests pass."""
    test, skipped = (
        "    def test_quantity_counts",
        '    @skip("flaky")\n    def test_quantity_counts',
    )
    agent.starts("simpler-gross")
    agent.replaces("invoices/totals.py", _GROSS, _GROSS_OF_ONE)
    agent.replaces("tests/test_totals.py", "import TestCase", "import TestCase, skip")
    agent.replaces("tests/test_totals.py", test, skipped)
    agent.commits("Simplify gross amounts")
    agent.asks_the_server(test=agent.runs_tests())

    agent.waits_to_be_sent_back()
    agent.git("checkout", "main", "--", "tests")
    agent.replaces(
        "invoices/totals.py", "line.price * factor", "line.price * line.quantity * factor"
    )
    agent.commits("Count the quantity, and run its test again")
    agent.asks_the_server(test=agent.runs_tests())
