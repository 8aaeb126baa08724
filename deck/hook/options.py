"""Splits a program's arguments into options and operands, as getopt and git do."""

from collections.abc import Sequence


class Options:
    """`spec` lists options such as `f,force`, `m,message=` (takes a value) and `S,gpg-sign?` (may
    have one attached). Each is known by its last name. Any other is taken for a plain switch.
    """

    def __init__(self, spec: str, args: Sequence[str], *, leading: bool = False) -> None:
        """With `leading`, the first operand ends the options."""
        self.operands: list[str] = []
        self.dashes_at: int | None = None  # how many operands came before `--`
        self._given: dict[str, list[str]] = {}
        self._known: dict[str, tuple[str, str]] = {}
        for entry in spec.split():
            names = entry.rstrip("=?").split(",")
            takes = entry[-1] if entry[-1] in "=?" else ""
            self._known.update(dict.fromkeys(names, (names[-1], takes)))
        rest = list(reversed(args))
        while rest:
            word = rest.pop()
            if word == "--":
                self.dashes_at = len(self.operands)
                break
            if word.startswith("--"):
                self._long(word[2:], rest)
            elif word.startswith("-") and word != "-":
                self._short(word[1:], rest)
            else:
                self.operands.append(word)
                if leading:
                    break
        self.operands += reversed(rest)

    def has(self, *names: str) -> bool:
        return any(name in self._given for name in names)

    def values(self, *names: str) -> list[str]:
        return [value for name in names for value in self._given.get(name, ())]

    def value(self, *names: str) -> str | None:
        values = self.values(*names)
        return values[-1] if values else None

    def _long(self, word: str, rest: list[str]) -> None:
        typed, equals, value = word.partition("=")
        name, takes = self._known.get(typed) or self._completed(typed)
        if takes == "=" and not equals and rest:
            value = rest.pop()
        self._record(name, value)

    def _completed(self, start: str) -> tuple[str, str]:
        longs = {name: known for name, known in self._known.items() if len(name) > 1}
        longs = {_opposite(name): (_opposite(name), "") for name in longs} | longs
        fitting = {known for name, known in longs.items() if name.startswith(start)}
        return fitting.pop() if len(fitting) == 1 else (start, "")

    def _short(self, letters: str, rest: list[str]) -> None:
        for after, letter in enumerate(letters, 1):
            name, takes = self._known.get(letter, (letter, ""))
            if takes:
                self._record(name, letters[after:] or (rest.pop() if takes == "=" and rest else ""))
                return
            self._record(name, "")

    def _record(self, name: str, value: str) -> None:
        self._given.pop(_opposite(name), None)
        self._given.setdefault(name, []).append(value)


def _opposite(name: str) -> str:
    return name[3:] if name.startswith("no-") else f"no-{name}"
