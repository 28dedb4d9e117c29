"""GIFT on ARMv8."""

from .entry import Entry

ENTRIES: tuple[Entry, ...] = ()
