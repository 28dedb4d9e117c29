"""Making one state stand for several: by joining paths, and by forgetting all but the shapes of words."""

from collections.abc import Hashable, Sequence
from functools import reduce

from .device import State
from .draws import with_uses
from .memory import Memory
from .solving import Fact
from .words import Shape, Word, Words, shape_of


def merged(words: Words, memory: Memory, origin: State, ends: Sequence[State], forgot: bool) -> State:
    """One state for paths that diverged in `origin` and are now at one instruction.

    Its last fact is that one of them was taken. If they `forgot` their conditions, a secret picks among them.
    """
    conditions = [
        words.anything(Shape(0, 1, 1))
        if forgot
        else reduce(words.bit_and, (fact.condition for fact in end.facts[len(origin.facts) :]))
        for end in ends
    ]

    def pick(values: Sequence[Word]) -> Word:
        word = values[-1]
        for condition, value in zip(conditions, values[:-1], strict=False):
            word = words.choose(condition, value, word)
        return word

    state = ends[0].copy()
    state.registers = [pick(values) for values in zip(*(end.registers for end in ends), strict=True)]
    state.flags = [pick([end.flag(index) for end in ends]) for index in range(len(state.flags))]
    for address in {address for end in ends for address in end.memory}:
        state.memory[address] = pick([memory.word(end, address) for end in ends])
        state.written[address] = reduce(int.__and__, (end.written.get(address, 0) for end in ends))
    state.drawn = max(end.drawn for end in ends)
    if any(end.uses is not origin.uses for end in ends):
        state.uses = with_uses(*(end.uses for end in ends))
    state.declassified = origin.declassified
    for end in ends:
        state.declassified += end.declassified[len(origin.declassified) :]
    state.facts = (*origin.facts, Fact(reduce(words.bit_or, conditions)))
    return state


def forget(words: Words, state: State, origin: State | None) -> Hashable:
    """Replace each word by any word of its shape, and drop the facts. Returns all that is left of the state.

    Where the path depends on a secret decision in `origin`, a word that is as it was there stays as it is.
    Any other unknown word becomes secret, since the secret may have picked it.
    """

    def blurred(word: Word, before: Word | None) -> tuple[Word, Hashable]:
        if isinstance(word, int) or word is before:
            return word, word
        shape = shape_of(word)
        if origin:
            shape = shape._replace(secret=shape.unknown)
        return words.anything(shape), shape

    outline: list[Hashable] = [state.target, state.if_then, state.recording, state.round_marks, state.routine]
    outline += [state.recorded_call, state.in_setup]
    for number, word in enumerate(state.registers):
        state.registers[number], left = blurred(word, origin.registers[number] if origin else None)
        outline.append(left)
    for index in range(len(state.flags)):
        state.flags[index], left = blurred(state.flag(index), None)
        outline.append(left)
    for address in sorted(state.memory):
        before = origin.memory.get(address) if origin else None
        state.memory[address], left = blurred(state.memory[address], before)
        outline += address, left, state.written.get(address)
    state.facts = origin.facts if origin else ()
    return tuple(outline)
