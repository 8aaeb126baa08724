"""The baseline: a plain DataTable over each run's `run.json`. It checks nothing."""

import json
import sys
from pathlib import Path

from textual.app import App
from textual.widgets import DataTable, Static

COLUMNS = {"state": 12, "repo": 10, "task": 40, "procedure": 16, "updatedAt": 24}


class Dashboard(App):
    CSS = "DataTable { height: 1fr; }"

    def compose(self):
        yield Static()
        yield DataTable(cursor_type="row")

    def on_mount(self):
        paths = sorted(Path(sys.argv[1]).glob("*/run.json"), reverse=True)
        runs = [json.loads(path.read_bytes()) for path in paths]
        table = self.query_one(DataTable)
        for name, width in COLUMNS.items():
            table.add_column(name, width=width)
        table.add_rows([run[name] for name in COLUMNS] for run in runs)
        self.query_one(Static).update(f"{len(runs)} runs")


Dashboard().run()
