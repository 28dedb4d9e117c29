"""Searches for the orders in ciphers/aes_orders.py, and prints that file. It takes about ten minutes.

    python -m masklab.masking.anneal

Simulated annealing moves one gate of the S-box at a time. An order costs what Belady's rule would spill.
"""

import math
import random
import textwrap
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from itertools import groupby

from .ciphers.aes.sbox import GATES

#: Each operation's result and operands.
Program = list[tuple[str, tuple[str, ...]]]
_STORE, _LOAD = 1.0, 1.25  # cycles, with a share of the stalls


def _spills(program: Program, registers: int, inputs: Sequence[str], in_memory: bool) -> float:
    """With `in_memory`, the inputs start on the stack and the outputs end there."""
    next_use = {} if in_memory else {f"y{i}": len(program) for i in range(8)}
    after = []
    for at in reversed(range(len(program))):
        result, operands = program[at]
        after.append((next_use.get(result), [next_use.get(operand) for operand in operands]))
        for operand in operands:
            next_use[operand] = at
    held = {} if in_memory else {wire: next_use[wire] for wire in inputs}
    stored, cost = set(inputs if in_memory else ()), 0.0

    def make_room() -> float:
        wire = max(held, key=held.__getitem__)
        del held[wire]
        if wire in stored or (in_memory and wire[0] == "y"):
            return 0.0
        stored.add(wire)
        return _STORE

    for (result, operands), (first_use, later) in zip(program, reversed(after), strict=True):
        for operand in operands:
            if operand not in held:
                cost += _LOAD + (make_room() if len(held) >= registers else 0)
                held[operand] = -1
        for operand, use in zip(operands, later, strict=True):
            if use is None:
                del held[operand]
            else:
                held[operand] = use
        if len(held) >= registers:
            cost += make_room()
        if first_use is not None:
            held[result] = first_use
    return cost + (0 if in_memory else _LOAD * sum(f"y{i}" not in held for i in range(8)))


def _plain(order: Sequence[int]) -> float:
    """Unrolled code has 14 registers, and a subroutine 13."""
    program: Program = [(GATES[index][0], GATES[index][1::2]) for index in order]
    return sum(_spills(program, registers, [f"x{i}" for i in range(8)], False) for registers in (13, 14))


def _two_bits(order: Sequence[int]) -> float:
    """The masks and a gadget's partial sums take about five registers."""
    return _spills(
        [(GATES[index][0], GATES[index][1::2]) for index in order], 8, [f"x{i}" for i in range(8)], False
    )


def _shared(order: Sequence[int]) -> float:
    """As the masking pass expands it, with one of the 13 registers pointing to the random words."""
    program: Program = []
    for is_product, run in groupby((GATES[index] for index in order), lambda gate: gate[2] == "&"):
        gates = list(run)
        if not is_product:
            program += [(z + s, (a + s, b + s)) for s in ("", "'") for z, a, _, b in gates]
            continue
        for z, a, _, b in gates:
            program += [
                (z + "p", (a, b)),
                (z + "r", ()),
                (z + "s", (z + "r", z + "p")),
                (z + "q", (a, b + "'")),
            ]
            program += [(z, (z + "s", z + "q")), (z + "u", (a + "'", b + "'")), (z + "t", (z + "r", z + "u"))]
            program += [(z + "v", (a + "'", b)), (z + "'", (z + "t", z + "v"))]
    return _spills(program, 12, [f"x{i}{s}" for i in range(8) for s in ("", "'")], True)


#: Each search's cost, steps and first temperature.
SEARCHES: dict[str, tuple[Callable[[Sequence[int]], float], int, float]] = {
    "shared": (_shared, 400_000, 2.0),
    "plain": (_plain, 800_000, 1.2),
    "two-bits": (_two_bits, 400_000, 0.8),
}


def anneal(name: str, steps: int | None = None) -> list[int]:
    measure, all_steps, hot = SEARCHES[name]
    steps, generator = steps or all_steps, random.Random(1)
    order = best = list(range(len(GATES)))
    cost = least = measure(order)
    for step in range(steps):
        tried, at = order[:], generator.randrange(len(order))
        gate = tried.pop(at)
        low = high = at
        while low and GATES[tried[low - 1]][0] not in GATES[gate][1::2]:
            low -= 1
        while high < len(tried) and GATES[gate][0] not in GATES[tried[high]][1::2]:
            high += 1
        tried.insert(generator.randint(low, high), gate)
        if tried != order and (new := measure(tried)) - cost <= -hot * 0.1 ** (step / steps) * math.log(
            1 - generator.random()
        ):
            order, cost = tried, new
            if cost < least:
                best, least = order, cost
    return best


def main() -> None:
    print('"""Orders of the S-box that spill little. `python -m masklab.masking.anneal` prints this file."""')
    print("\n# fmt: off\nORDERS = {")
    with ProcessPoolExecutor() as pool:
        for name, order in zip(SEARCHES, pool.map(anneal, SEARCHES), strict=True):
            numbers = textwrap.fill(
                ", ".join(map(str, order)) + ",", 108, initial_indent=" " * 8, subsequent_indent=" " * 8
            )
            print(f'    "{name}": (\n{numbers}\n    ),')
    print("}\n# fmt: on")


if __name__ == "__main__":
    main()
