"""Searches for the orders in ciphers/aes/sbox_orders.py, and prints that file. It takes about ten minutes.

    python -m masklab.masking.anneal

Simulated annealing moves one gate of the S-box at a time. An order costs what Belady's rule would spill.
"""

import math
import random
import textwrap
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from itertools import groupby
from typing import NamedTuple

from .ciphers.aes.sbox import GATES

#: Each operation's result and operands.
Program = list[tuple[str, tuple[str, ...]]]
#: In cycles, with their part of the stalls.
_STORE, _LOAD = 1.0, 1.25
_INPUTS = [f"x{i}" for i in range(8)]
_OUTPUTS = [f"y{i}" for i in range(8)]
#: The search ends at this fraction of its first temperature.
_COOLING = 0.1


def _spills(program: Program, registers: int, inputs: Sequence[str], in_memory: bool) -> float:
    """The cycles spent on spills. With `in_memory`, inputs start on the stack and outputs end there."""
    next_use = {} if in_memory else dict.fromkeys(_OUTPUTS, len(program))
    after = []
    for at in reversed(range(len(program))):
        result, operands = program[at]
        after.append((next_use.get(result), [next_use.get(operand) for operand in operands]))
        for operand in operands:
            next_use[operand] = at
    held = {} if in_memory else {wire: next_use[wire] for wire in inputs}
    stored = set(inputs if in_memory else ())
    cost = 0.0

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
                store_cost = make_room() if len(held) >= registers else 0
                cost += _LOAD + store_cost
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
    if not in_memory:
        cost += _LOAD * len([wire for wire in _OUTPUTS if wire not in held])
    return cost


def _operands(gate: int) -> tuple[str, str]:
    _, first, _, second = GATES[gate]
    return first, second


def _result(gate: int) -> str:
    return GATES[gate][0]


def _unmasked_program(order: Sequence[int]) -> Program:
    return [(_result(gate), _operands(gate)) for gate in order]


def _plain(order: Sequence[int]) -> float:
    """Unrolled code has 14 registers, and a subroutine 13."""
    program = _unmasked_program(order)
    return sum(_spills(program, registers, _INPUTS, in_memory=False) for registers in (13, 14))


def _two_bits(order: Sequence[int]) -> float:
    """The masks and a gadget's partial sums take about five registers."""
    return _spills(_unmasked_program(order), 8, _INPUTS, in_memory=False)


def _shared(order: Sequence[int]) -> float:
    """As the masking pass expands it, with one of the 13 registers pointing to the random words."""
    program: Program = []
    for is_product, run in groupby((GATES[index] for index in order), lambda gate: gate[2] == "&"):
        gates = list(run)
        if not is_product:
            program += [(z + s, (a + s, b + s)) for s in ("", "'") for z, a, _, b in gates]
            continue
        # The gadget fresh-toffoli. A prime marks the second share, and r is the random word.
        for z, a, _, b in gates:
            program += [
                (z + "p", (a, b)),
                (z + "r", ()),
                (z + "s", (z + "r", z + "p")),
                (z + "q", (a, b + "'")),
                (z, (z + "s", z + "q")),
                (z + "u", (a + "'", b + "'")),
                (z + "t", (z + "r", z + "u")),
                (z + "v", (a + "'", b)),
                (z + "'", (z + "t", z + "v")),
            ]
    return _spills(program, 12, [wire + prime for wire in _INPUTS for prime in ("", "'")], in_memory=True)


class Search(NamedTuple):
    """The search for one of the orders."""

    cost: Callable[[Sequence[int]], float]
    steps: int
    first_temperature: float


SEARCHES = {
    "shared": Search(_shared, 400_000, 2.0),
    "plain": Search(_plain, 800_000, 1.2),
    "two-bits": Search(_two_bits, 400_000, 0.8),
}


def _neighbour(order: Sequence[int], generator: random.Random) -> list[int]:
    """The order with one gate moved, to a place after its operands and before its users."""
    moved = list(order)
    low = high = generator.randrange(len(order))
    gate = moved.pop(low)
    while low > 0 and _result(moved[low - 1]) not in _operands(gate):
        low -= 1
    while high < len(moved) and _result(gate) not in _operands(moved[high]):
        high += 1
    moved.insert(generator.randint(low, high), gate)
    return moved


def anneal(name: str, steps: int | None = None) -> list[int]:
    """The cheapest order of the gates that one of `SEARCHES` finds."""
    search = SEARCHES[name]
    steps = steps or search.steps
    generator = random.Random(1)
    order = best = list(range(len(GATES)))
    cost = best_cost = search.cost(order)
    for step in range(steps):
        tried = _neighbour(order, generator)
        if tried == order:
            continue
        tried_cost = search.cost(tried)
        # Metropolis's rule: a rise in cost is accepted with the probability exp(-rise / temperature).
        temperature = search.first_temperature * _COOLING ** (step / steps)
        if tried_cost - cost <= -temperature * math.log(1 - generator.random()):
            order, cost = tried, tried_cost
            if cost < best_cost:
                best, best_cost = order, cost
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
