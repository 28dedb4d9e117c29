"""The catalogue of built-in ciphers, and the build that turns them or a user's code into firmware."""

from ..core.arguments import Output, Public, Random, Secret
from ..core.shares import Add, Sharing, Xor
from .builder import build
from .catalogue import CATALOGUE
from .exporting import export
from .function import Function
from .image import Image

__all__ = [
    "CATALOGUE",
    "Add",
    "Function",
    "Image",
    "Output",
    "Public",
    "Random",
    "Secret",
    "Sharing",
    "Xor",
    "build",
    "export",
]
