"""An enumeration for the keys of tables that are read once for each instruction."""

from enum import Enum


class KeyEnum(Enum):
    """Its members hash by identity, in C. `Enum` hashes their names, in Python."""

    __hash__ = object.__hash__
