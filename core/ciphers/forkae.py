"""PAEF and SAEF."""

from .base import Aead

CIPHERS: tuple[Aead, ...] = ()
