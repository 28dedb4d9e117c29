"""From a finding to a proof, by hand and with `harden`."""

import numpy as np

from .base import Function, call, exercise, fresh, numbers, require
from .code import Task, require_cycles, require_proof
from .lab5 import TOFFOLI

_MOST_CYCLES = 21
_MAJORITY = Task(lambda a, b, c: [a & b ^ a & c ^ b & c], 3, 1, random_words=1)


@exercise("10.1")
def flipped(answer: Function) -> str:
    a0, _, b0, b1 = shares = fresh().integers(0, 1 << 32, (4, 20), np.uint32)
    got = numbers(call(answer, *shares), 20)
    hint = "Find the two lines in the listing, and XOR the values that they put into that latch."
    if (got == b0 ^ b1).all():
        hint = "That is what flips in operand B at line 13. Take the finding about operand A."
    require((got == a0 & (b0 ^ b1)).all(), f"Other bits flip there. {hint}")
    return "That is a0 & b: wherever b has a 0, nothing flips."


@exercise("10.2")
def by_hand(answer: object) -> str:
    bench = TOFFOLI.bench(answer, "pipeline")
    comment = require_proof(answer, bench, "Can an instruction that has to run anyway come between the two?")
    return f"{comment} {require_cycles(bench, _MOST_CYCLES, 'Reorder and swap before you clear.')}"


@exercise("10.3")
def majority(answer: object) -> str:
    hint = "No order of instructions mends an unmasked value. Work on the shares, as in lab 5."
    require_proof(answer, _MAJORITY.bench(answer), hint)
    return "The outputs are right, and every value is masked. Only transitions are left, which harden mends."
