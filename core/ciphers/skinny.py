"""Skinny-128."""

from .base import BlockCipher

CIPHERS: tuple[BlockCipher, ...] = ()
