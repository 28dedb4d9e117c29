"""The masking compiler, from circuits to hardened assembly, and the verifier that checks machine code."""

from . import gadgets
from .circuit import Circuit, Word
from .compiler import Assembly, compile_circuit
from .gadgets import Gadget
from .proof.results import Flaw, VerifyResult
from .proof.verifier import verify

__all__ = [
    "Assembly",
    "Circuit",
    "Flaw",
    "Gadget",
    "VerifyResult",
    "Word",
    "compile_circuit",
    "gadgets",
    "verify",
]
