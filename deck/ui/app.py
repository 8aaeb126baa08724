"""Wiring: themes, styles, the one screen, the command palette and the ways out."""

import asyncio
import traceback
from collections.abc import Callable, Iterable
from functools import partial
from typing import TYPE_CHECKING, ClassVar, cast

from rich.console import RenderableType
from textual._compositor import CompositorUpdate
from textual.app import App, SystemCommand
from textual.binding import Binding
from textual.events import DescendantFocus, Event, Key, MouseDown, Resize
from textual.markup import escape
from textual.screen import ModalScreen, Screen
from textual.widget import Widget
from textual.widgets import Input

from deck import pace
from deck.core.diagnostics import DeckError
from deck.core.filters import SAVED
from deck.core.preferences import Preferences
from deck.core.text import clean, one_line
from deck.paths import STYLES
from deck.ui.attention import Attention
from deck.ui.background import after
from deck.ui.display import Display
from deck.ui.feed import Batches
from deck.ui.keys import TAB_KEYS
from deck.ui.rebinding import keymap, rebind
from deck.ui.screen import DeckScreen
from deck.ui.themes import DARK, LIGHT, PLAIN, remember, remembered

if TYPE_CHECKING:
    from deck.review.desk import Desk

_RESIZE_SECONDS = 0.1  # by when a new size has brought a full frame


class DeckApp(App[DeckError]):
    """Its return value is the error that kept the desk from opening, if any."""

    TITLE = "deck"
    CSS_PATH: ClassVar = [STYLES / name for name in ("app.tcss", "dialogs.tcss")]
    BINDINGS: ClassVar = [
        Binding("ctrl+c", "quit", show=False),
        Binding("ctrl+l", "redraw", show=False, priority=True),
    ]

    def __init__(
        self,
        open_desk: Callable[[], "Desk"],
        *,
        plain: bool = False,
        glance: Batches | None = None,
        preferences: Preferences | None = None,
    ) -> None:
        self._preferences = preferences = preferences or Preferences()
        plain = plain or preferences.theme == "terminal"
        super().__init__(ansi_color=plain or None)
        self._open_desk, self._glance = open_desk, glance
        self._running_loop: asyncio.AbstractEventLoop | None = None
        self._shown = Display()
        self._left_early: int | None = None
        self.crash: str | None = None
        self.animation_level = "none"
        for theme in (DARK, LIGHT, PLAIN):
            self.register_theme(theme)
        chosen = {"dark": DARK, "light": LIGHT}.get(preferences.theme)
        self.theme = (PLAIN if plain else chosen or remembered()).name
        self._own_keys = rebind(preferences.keys)
        self.stylesheet.set_variables(self.get_css_variables())
        self._styled_for: str | None = self.theme

    def refresh_css(self, animate: bool = True) -> None:
        """Setting the first theme asks for this, though the styles are parsed with it anyway."""
        styled_for, self._styled_for = self._styled_for, None
        if styled_for != self.theme:
            super().refresh_css(animate)

    def get_default_screen(self) -> DeckScreen:
        attention = Attention(self._preferences, self._write_raw, self.set_timer)
        return DeckScreen(self._open_desk, self._glance, self._preferences, attention)

    def _display(self, screen: Screen[object], renderable: RenderableType | None) -> None:
        if isinstance(renderable, CompositorUpdate):
            renderable = cast(RenderableType, self._shown.frame(renderable))
        super()._display(screen, renderable)

    def _write_raw(self, sequence: str) -> None:
        """Through the driver, so that it never lands in the middle of a frame."""
        if self._driver:
            self._driver.write(sequence)

    def on_load(self) -> None:
        if self._own_keys:
            self.set_keymap(self._own_keys)

    def on_mount(self) -> None:
        self._running_loop = asyncio.get_running_loop()
        if self._left_early is not None:
            self.exit(return_code=self._left_early)

    async def on_event(self, event: Event) -> None:
        """Here, and not in a handler, since the screen's bindings take their keys first."""
        is_input = isinstance(event, Key | MouseDown) and not event.is_forwarded
        if is_input:
            pace.hush()
        if is_input and isinstance(self.screen, DeckScreen):
            self.screen.notice.hide()
        if isinstance(event, Resize):
            self._shown.forget()
            after(_RESIZE_SECONDS, self, self._draw_if_forgotten)
        await super().on_event(event)

    def _draw_if_forgotten(self) -> None:
        """After a stop, or a resize and back, the size is the same and Textual draws nothing."""
        if self._shown.forgotten and self.screen_stack:
            self.screen.refresh()

    def on_descendant_focus(self, event: DescendantFocus) -> None:
        if isinstance(event.widget, Input):
            event.widget.cursor_blink = False

    def leave(self, code: int) -> None:
        """Exit from a signal handler or another thread."""
        if self._running_loop is None:
            self._left_early = code
        elif not self._running_loop.is_closed():
            self._running_loop.call_soon_threadsafe(partial(self.exit, return_code=code))

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action == "command_palette":
            return not isinstance(self.screen, ModalScreen)
        if action == "quit" and isinstance(self.screen, ModalScreen):
            from deck.ui.dialogs.signing import SigningDialog

            return not (isinstance(self.screen, SigningDialog) and self.screen.busy)
        return True

    def get_system_commands(self, screen: Screen[object]) -> Iterable[SystemCommand]:
        for key in (*keymap().table(), *TAB_KEYS):
            if key.in_palette:
                run = partial(screen.run_action, key.action)
                yield SystemCommand(f"{key.help}  ({key.shown})", "", run)
        for name, text in self._preferences.filters.items():
            if isinstance(screen, DeckScreen):
                use = partial(screen.use_filter, SAVED + name)
                yield SystemCommand(f"Filter: {name}", escape(one_line(text)), use)

    def action_redraw(self) -> None:
        """Each widget too, since the screen would put together the lines that they have kept."""
        for screen in self.screen_stack:
            for widget in screen.walk_children(Widget, with_self=True):
                widget.refresh()

    def action_toggle_theme(self) -> None:
        if self.theme == PLAIN.name:
            self.notify("With 16 colours or none, deck uses the terminal's own.", markup=False)
        else:
            self.theme = (LIGHT if self.theme == DARK.name else DARK).name
            remember(self.theme)

    def _handle_exception(self, error: Exception) -> None:
        """Textual's own report prints local variables, and one of them may be a passphrase."""
        trace = clean("".join(traceback.format_exception(error)))
        self.crash = self.crash or f"{trace}deck crashed. `deck status` shows where things stand."
        super()._handle_exception(error)

    def _print_error_renderables(self) -> None:
        self._exit_renderables.clear()

    def _fatal_error(self) -> None:
        self._close_messages_no_wait()
