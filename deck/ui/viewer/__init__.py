"""The diff and the log. Both read and draw only the lines that are on screen."""
