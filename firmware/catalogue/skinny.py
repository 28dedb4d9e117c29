"""Skinny-128."""

from .entry import Entry

ENTRIES: tuple[Entry, ...] = ()
