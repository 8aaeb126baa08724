"""`deck demo`"""

from argparse import Namespace

from deck.demo.launch import run_demo


def run(args: Namespace) -> int:
    return run_demo()
