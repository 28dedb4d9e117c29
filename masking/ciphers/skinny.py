"""Skinny-128, fixsliced."""

from .base import Family

FAMILIES: tuple[Family, ...] = ()
