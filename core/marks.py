"""The marks that masklab.h leaves in a program."""

from enum import IntEnum


class MarkKind(IntEnum):
    """The kinds of mark, by their numbers in masklab.h."""

    BEGIN = 1
    END = 2
    ROUND = 3
    PUBLIC = 4
