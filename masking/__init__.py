"""The masking compiler, from circuits to hardened assembly, and the verifier that checks machine code."""

from . import gadgets
from .circuit import Circuit, Word
from .compiler import Assembly, compile_circuit
from .gadgets import Gadget

__all__ = ["Assembly", "Circuit", "Gadget", "Word", "compile_circuit", "gadgets"]
