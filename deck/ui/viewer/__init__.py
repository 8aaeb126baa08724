"""The diff and the log. Both read and draw only the lines that are on screen."""

from deck.ui.viewer.diff_view import DiffView
from deck.ui.viewer.log_view import LogView

__all__ = ["DiffView", "LogView"]
