"""Every key in one table, which feeds the bindings, footer, help, palette and user config."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Key:
    keys: str
    shown: str
    action: str
    help: str
    section: str
    in_palette: bool = True


def _section(name: str, *rows: tuple[str, str, str, str], in_palette: bool = True) -> list[Key]:
    return [Key(*row, name, in_palette) for row in rows]


KEYS = (
    *_section(
        "Move",
        ("j,down", "j ↓", "step(1)", "Down"),
        ("k,up", "k ↑", "step(-1)", "Up"),
        ("ctrl+d,pagedown", "ctrl+d", "page(1)", "Half a page down"),
        ("ctrl+u,pageup", "ctrl+u", "page(-1)", "Half a page up"),
        ("g,home", "g", "edge(-1)", "First"),
        ("G,end", "G", "edge(1)", "Last"),
        ("enter", "enter", "open", "Open"),
        ("escape", "esc", "back", "Back, or clear the filter"),
        ("left_square_bracket", "[", "turn(-1)", "Previous tab"),
        ("right_square_bracket", "]", "turn(1)", "Next tab"),
        in_palette=False,
    ),
    *_section(
        "Review",
        ("d", "d", "diff", "Read the diff"),
        ("v", "v", "verify", "Verify: run the gates"),
        ("a", "a", "answer", "Answer, acknowledge a gap"),
        ("L", "L", "gap_log", "Go to a gap's log line"),
        ("x", "x", "send_back", "Send back with a message"),
        ("m", "m", "merge", "Merge: sign and land"),
        ("O", "O", "override", "Merge with an override"),
        ("R", "R", "ready", "Mark a draft ready"),
        ("p", "p", "pause", "Pause or resume the run"),
        ("X", "X", "abort", "Abort the run"),
        ("e", "e", "archive", "Archive a finished run"),
        ("exclamation_mark", "!", "alarm", "Acknowledge an alarm"),
        ("y", "y", "copy", "Copy the head, id or path"),
    ),
    *_section(
        "Weave",
        ("space", "space", "mark", "Mark a request"),
        ("w", "w", "weave", "Weave the marked requests"),
        ("D", "D", "drop", "Drop an item of a weave"),
    ),
    *_section(
        "Deck",
        ("slash", "/", "filter", "Filter the queue"),
        ("T", "T", "trust", "Trust: gap rates by agent"),
        ("H", "H", "history", "History: who approved what"),
        ("z", "z", "zoom", "Detail on the whole screen"),
        ("t", "t", "app.toggle_theme", "Dark or light theme"),
        ("question_mark", "?", "help", "Help"),
        ("q", "q", "app.quit", "Quit"),
    ),
)
VIEWER_HELP = (
    ("/ n N", "Search, next, previous"),
    ("h l", "Left, right"),
    ("J K", "Next, previous file"),
    ("space", "Mark the file as viewed"),
    ("f", "File list on or off"),
    ("c", "Comment on the line"),
    ("s", "Since last look, or whole"),
)
