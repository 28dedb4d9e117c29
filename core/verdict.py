"""The three answers that any check can give, with their words and exit statuses.

Results show a verdict as their `leak`, which is True, False or None.
"""

from collections.abc import Iterable
from enum import Enum


class Verdict(Enum):
    """A check found a leak, covered everything and found none, or could not cover everything."""

    LEAK = True
    CLEAN = False
    INCONCLUSIVE = None

    @classmethod
    def decide(cls, *, has_findings: bool, has_doubts: bool) -> "Verdict":
        """A leak that was found stays a leak, whatever else is in doubt."""
        if has_findings:
            return cls.LEAK
        return cls.INCONCLUSIVE if has_doubts else cls.CLEAN

    @classmethod
    def worst(cls, leaks: Iterable[bool | None]) -> "Verdict":
        """The verdict on several checks together, given the `leak` of each."""
        verdicts = set(map(cls, leaks))
        return cls.decide(has_findings=cls.LEAK in verdicts, has_doubts=cls.INCONCLUSIVE in verdicts)

    def _pick(self, leak: str, clean: str, inconclusive: str = "inconclusive") -> str:
        return {Verdict.LEAK: leak, Verdict.CLEAN: clean, Verdict.INCONCLUSIVE: inconclusive}[self]

    @property
    def leak(self) -> bool | None:
        return None if self is Verdict.INCONCLUSIVE else self is Verdict.LEAK

    @property
    def exit_status(self) -> int:
        """Status 2 is for failures, which have no verdict."""
        return {Verdict.CLEAN: 0, Verdict.LEAK: 1, Verdict.INCONCLUSIVE: 3}[self]

    @property
    def of_test(self) -> str:
        """A statistical test never shows that there is no leak."""
        return self._pick("leak", "nothing detected")

    @property
    def of_proof(self) -> str:
        return self._pick("counterexample", "proved", "unknown")

    def of_timing(self, *, is_exact: bool) -> str:
        return self._pick("not constant", "constant" if is_exact else "nothing detected")

    @property
    def of_check(self) -> str:
        """The outcome of one check in an assessment."""
        return self._pick("failed", "passed")

    @property
    def headline(self) -> str:
        """That of a whole assessment."""
        return self._pick("Leak found", "Nothing detected", "Inconclusive")
