"""How one column's text is read, decided once from the training data."""

from collections.abc import Callable
from dataclasses import dataclass

from liftgate.core.arrays import Flags

# Is told which values have a fault, and what is wrong with them, in a sentence with no subject.
Refuse = Callable[[Flags, str], None]


@dataclass(frozen=True)
class Parser:
    """What the training data showed. None: it showed nothing. A `Spelling` overrules both.

    A parser gives a value one reading. The values around it can only get it refused.
    """

    decimal: str | None = None
    day_first: bool | None = None
    # The sign that goes with every number, in lower case: "$", "usd", "%".
    unit: str = ""
    # Whether yes and no are 1 and 0. Among other numbers, "no" is more likely a note than a zero.
    truth: bool = True
    # Policies of format 1 stored no parser, so each chunk has to show how it is written.
    frozen: bool = True


@dataclass(frozen=True, eq=False)
class Readings:
    """Which values fit only one of two conventions, and which mean something else under each.

    The conventions are the decimal point and the decimal comma, or month first and day first.
    """

    only_first: Flags
    only_second: Flags
    ambiguous: Flags

    def shown(self) -> bool | None:
        """Whether more values fit only the second convention; None if none fits just one."""
        first, second = int(self.only_first.sum()), int(self.only_second.sum())
        return second > first if first or second else None

    def convention(self, learned: bool | None, frozen: bool) -> bool | None:
        """Whether to read by the second convention; None if nothing tells."""
        shown = self.shown()
        # A file may be saved the other way throughout. If no value is ambiguous, none changes.
        harmless = not (self.ambiguous.any() or (self.only_first.any() and self.only_second.any()))
        return shown if shown is not None and (harmless or not frozen) else learned

    def contrary(self, second: bool | None) -> Flags:
        """The values that do not fit this convention; with None, those in the minority."""
        return self.only_first if (self.shown() if second is None else second) else self.only_second
