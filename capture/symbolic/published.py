"""Whether what a path makes public tells of a mask. The mask then hides nothing, which no trace shows."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from functools import partial

import numpy as np

from ...core.arguments import Argument, Secret
from ...core.symbolic.device import MASK, RANDOM, STREAM, State, SymbolicDevice
from ...core.symbolic.memory import Memory
from ...core.symbolic.solving import Model
from ...core.symbolic.words import Expr, Variable, Word, behind

#: So many values of the masks and random words are tried.
MASK_TRIES = 64


def is_randomness(variable: Variable) -> bool:
    return variable.buffer in (RANDOM, STREAM) or variable.buffer.endswith(MASK)


def _joined(output: Argument, stored: Sequence[Word], model: Model) -> bytes:
    """The value of an output whose shares are these bytes."""
    data = np.array([[model.value(byte) for byte in stored]], np.uint8)
    return output.shared.joined(np.hsplit(data, output.shared.pieces), output.dtype, output.length).tobytes()


def _public_values(
    device: SymbolicDevice, memory: Memory, state: State
) -> Iterator[tuple[Sequence[Word], Callable[[Model], Hashable]]]:
    """The words behind each public value, and a function that gives that value."""
    field = device.instruction_set.words.field
    plain = list(state.declassified)
    for output, address in device.public_outputs:
        addresses = range(address, address + output.stored_bytes)
        stored = [field(memory.word(state, at & ~3), 8 * (at % 4), 8) for at in addresses]
        if output.shared.shares == 1:
            plain += stored
        else:
            yield stored, partial(_joined, output, stored)
    for word in plain:
        yield [word], partial(Model.value, word=word)


def _variables(words: Sequence[Word]) -> set[Variable]:
    return {source.detail for source in behind(*words) if source.op == "variable"}


def _made_from(words: Sequence[Word], is_source: Callable[[Variable], bool]) -> set[Word]:
    """The words, among these and those behind them, that depend on such a variable."""
    users: dict[Word, list[Expr]] = defaultdict(list)
    found: list[Word] = []
    for word in behind(*words):
        for operand in word.operands:
            users[operand].append(word)
        if word.op == "variable" and is_source(word.detail):
            found.append(word)
    reached = set(found)
    for source in found:
        new = set(users[source]) - reached
        reached |= new
        found += new
    return reached


def publishes_a_mask(
    device: SymbolicDevice, memory: Memory, state: State, mixed: Iterable[Sequence[Word]]
) -> bool:
    """Whether a public output, or a value that is declared public, changes with what masks a secret.

    A random word counts as a mask once it meets a secret: in a result, or in any of the `mixed` operands.
    """
    values = list(_public_values(device, memory, state))
    variables = _variables([word for words, _ in values for word in words])
    inputs = {variable: state.model[variable] for variable in variables if not is_randomness(variable)}
    if len(inputs) == len(variables):
        return False
    seen: list[set[Hashable]] = [set() for _ in values]
    for seed in range(MASK_TRIES):
        model = Model(device.instruction_set.words, inputs, seed)
        for outcomes, (_, value_in) in zip(seen, values, strict=True):
            outcomes.add(value_in(model))
    changing = [
        word for (words, _), outcomes in zip(values, seen, strict=True) if len(outcomes) > 1 for word in words
    ]
    published = _variables(changing) - inputs.keys()
    if not published:
        return False
    if any(variable.buffer.endswith(MASK) for variable in published):
        return True
    secrets = {buffer.name for buffer in device.buffers if isinstance(buffer.argument, Secret)}
    groups = [*mixed, *([word] for word in (*state.registers, *state.memory.values()))]
    words = [word for group in groups for word in group]
    with_published = _made_from(words, published.__contains__)
    with_secret = _made_from(words, lambda variable: variable.buffer.removesuffix(MASK) in secrets)
    return any(not with_published.isdisjoint(group) and not with_secret.isdisjoint(group) for group in groups)
