"""The floor: a Textual app that shows one word."""

from textual.app import App
from textual.widgets import Static


class Empty(App):
    def compose(self):
        yield Static("ready")


Empty().run()
