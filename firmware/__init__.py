"""The catalogue of built-in ciphers, and the build that turns them or a user's code into firmware."""

from .builder import build
from .catalogue import CATALOGUE
from .exporting import export
from .image import Image

__all__ = ["CATALOGUE", "Image", "build", "export"]
