"""The real deck over ten times the runs."""

from benchmarks.crowd import ACTIVE
from benchmarks.driving import load
from benchmarks.launches import RUNS, crowded, launches
from benchmarks.measure import Row, ratio

ROUNDS = 3


def run(folder):
    yield from measure(crowded())


def measure(crowd):
    few = _launches(crowd, RUNS)
    crowd.add_finished(10 * RUNS - ACTIVE, mix=["triaged"])
    many = _launches(crowd, 10 * RUNS)
    name, slower = f"{10 * RUNS:,} runs", ratio(many["first"], many["floor"])
    note = f"{slower:.2f}x the floor, {load()}"
    yield Row(f"{name}, to first rows", many["first"], note, slower <= 1.6)
    for stage, what in (("counted", "all runs counted"), ("checked", "every run checked")):
        slower = ratio(many[stage], few[stage])
        note = f"{slower:.1f}x the time of {RUNS:,}"
        yield Row(f"{name}, to {what}", many[stage], note, slower <= 12)
    yield Row(f"{name}, memory", [], f"{max(many['memory']):.0f} MB")


def _launches(crowd, total):
    crowd.world.deck("status")  # This brings the index up to date.
    return launches(crowd, total, ROUNDS, table=False)
