"""A snapshot's command, as a gate that only its own run has."""

from deck.core.policy import Gate
from deck.core.tasks.records import Snapshot

CHECK = "task:check"


class Check(Gate):
    """What it expects is part of its definition, so the signed evidence binds that too."""

    exit_code: int = 0
    must_include: tuple[str, ...] = ()
    must_not_include: tuple[str, ...] = ()

    @classmethod
    def of(cls, snapshot: Snapshot) -> "Check":
        expect = snapshot.verification.expect
        fields = {
            "run": snapshot.verification.cmd,
            "exitCode": expect.exit_code,
            "mustInclude": expect.must_include,
            "mustNotInclude": expect.must_not_include,
        }
        return cls.model_validate(fields)

    def output_in(self, log: bytes) -> str:
        """A log begins with the command, whose own words must not count as its output."""
        return log.decode(errors="replace").removeprefix(f"$ {self.run.strip()}\n")

    def unmet_by(self, log: bytes, *, whole: bool) -> str | None:
        """What is wrong with the output, in a sentence."""
        output = self.output_in(log)
        if absent := [each for each in self.must_include if each not in output]:
            return f'Its output lacks "{absent[0][:200]}".'
        if present := [each for each in self.must_not_include if each in output]:
            return f'Its output holds "{present[0][:200]}".'
        if self.must_not_include and not whole:
            return "Its output is too long to search for what it must not hold."
        return None
