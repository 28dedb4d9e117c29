"""Ascon-AEAD128 on 32-bit words.

Each 64-bit lane is interleaved: it is kept as one word of its even bits and one of its odd bits, so that
rotating the lane is rotating those two. In memory, the state is the even and the odd word of x0, then of x1,
and so on. The key is kept in the same way.

The masked permutation draws no randomness. Its Toffoli gates only permute the state's masks.
"""

from collections.abc import Callable, Sequence
from functools import partial

from ...core.ciphers import ascon
from ..circuit import Circuit, Role, Word
from ..gadgets import TOFFOLI
from .base import CircuitOptions, Family, Program, Step
from .bits import exchange
from .modes import common_steps

_STATE_WORDS, _BLOCK_WORDS = 10, 4
#: The key starts in x1 and x2, and the nonce follows it.
_KEY_AT_START = 2
#: These exchanges move the lowest bit of each bit's address in a lane to the top.
_INTERLEAVING = ((0, 4), (0, 3), (0, 2), (0, 1), (0, 0))


def _interleaved(words: Sequence[Word]) -> list[Word]:
    """From the low and high words of some lanes to their even and odd bits."""
    return [word for at in range(0, len(words), 2) for word in exchange(words[at : at + 2], _INTERLEAVING)]


def _deinterleaved(words: Sequence[Word]) -> list[Word]:
    return [
        word for at in range(0, len(words), 2) for word in exchange(words[at : at + 2], _INTERLEAVING[::-1])
    ]


def _even_and_odd(constant: int) -> list[int]:
    return [sum((constant >> (2 * bit + odd) & 1) << bit for bit in range(32)) for odd in (0, 1)]


def _xor(a: Sequence[Word], b: Sequence[Word | int]) -> list[Word]:
    return [x ^ y for x, y in zip(a, b, strict=True)]


def _ror(lane: Sequence[Word], count: int) -> list[Word]:
    even, odd = lane
    if count % 2:
        return [odd.ror(count // 2), even.ror(count // 2 + 1)]
    return [even.ror(count // 2), odd.ror(count // 2)]


def substitute(words: Sequence[Word]) -> list[Word]:
    """The S-box on one word of each lane.

    Each non-linear step is a Toffoli gate that may read the latest values. With the complement on this
    operand, and not on the other, the five of them keep the masks uniform.
    """
    x0, x1, x2, x3, x4 = words
    x0 ^= x4
    x4 ^= x3
    x2 ^= x1
    new_x2 = x2 ^ (~x3 & x4)
    x4 ^= ~x0 & x1
    x1 ^= ~x2 & x3
    x3 ^= ~x4 & x0
    x0 ^= ~x1 & x2
    return [x0 ^ x4, x1 ^ x0, ~new_x2, x3 ^ new_x2, x4]


def _round(c: Circuit, x: list[Word], constant: Sequence[Word | int]) -> list[Word]:
    with c.step("round constant"):
        x[4:6] = _xor(x[4:6], constant)
    for half, name in enumerate(("even", "odd")):
        with c.step(f"S-box, {name} bits"):
            x[half::2] = substitute(x[half::2])
    with c.step("linear layer"):
        for number, rotations in enumerate(ascon.ROTATIONS):
            lane, (near, far) = x[2 * number : 2 * number + 2], sorted(rotations)
            x[2 * number : 2 * number + 2] = _xor(lane, _ror(_xor(lane, _ror(lane, far - near)), near))
    return x


def permute(c: Circuit, rounds: int) -> None:
    """The last so many rounds. A window counts only those of the whole permutation."""
    state, is_marked = c.buffer("state", _STATE_WORDS), rounds == ascon.ROUNDS
    constants = [word for constant in ascon.ROUND_CONSTANTS for word in _even_and_odd(constant)]
    table = c.table("constants", constants)

    def cut(words: Sequence[Word]) -> list[Word]:
        if c.looped:
            return c.stage(words, new_round=is_marked)
        return c.round(words) if is_marked else c.unmarked_round(words)

    with c.step("the state"):
        x = state.read(0, _STATE_WORDS)
    for at in range(2 * (ascon.ROUNDS - rounds), len(constants), 2):
        x = cut(x)
        x = _round(c, x, table.read(at, 2) if c.looped else constants[at : at + 2])
    with c.step("the state"):
        state.write(0, cut(x))


def expand_key(c: Circuit) -> None:
    keys, key = c.buffer("keys", _BLOCK_WORDS, Role.KEYS), c.buffer("key", _BLOCK_WORDS)
    with c.step("interleaving"):
        keys.write(0, _interleaved(key.read(0, _BLOCK_WORDS)))


def start(c: Circuit, initial_value: int) -> None:
    """With new masks here, the state's are independent of the key's when that is added again."""
    state, keys = c.buffer("state", _STATE_WORDS), c.buffer("keys", _BLOCK_WORDS, Role.KEYS)
    nonce = c.buffer("nonce", _BLOCK_WORDS)
    with c.step("initial value"):
        state.write(0, [c.constant(word).refresh() for word in _even_and_odd(initial_value)])
    with c.step("the key"):
        state.write(_KEY_AT_START, [word.refresh() for word in keys.read(0, _BLOCK_WORDS)])
    with c.step("the nonce"):
        state.write(_KEY_AT_START + _BLOCK_WORDS, _interleaved(nonce.read(0, _BLOCK_WORDS)))


def add_key(c: Circuit) -> None:
    """XOR one share of the key into two lanes."""
    lanes, key = c.buffer("lanes", _BLOCK_WORDS), c.buffer("keys", _BLOCK_WORDS, Role.KEYS)
    with c.step("the key"):
        lanes.write(0, _xor(lanes.read(0, _BLOCK_WORDS), key.read(0, _BLOCK_WORDS)))


def flip(c: Circuit) -> None:
    """XOR a public word into one share of a word."""
    word, bits = c.buffer("word", 1), c.buffer("bits", 1)
    with c.step("a constant"):
        word[0] ^= bits[0]


def absorb(c: Circuit) -> None:
    """XOR a block into the rate."""
    rate, block = c.buffer("rate", _BLOCK_WORDS), c.buffer("block", _BLOCK_WORDS)
    with c.step("absorbing"):
        rate.write(0, _xor(rate.read(0, _BLOCK_WORDS), _interleaved(block.read(0, _BLOCK_WORDS))))


def squeeze(c: Circuit) -> None:
    """Write two lanes as bytes, each XORed with that of a block."""
    lanes, output, block = (c.buffer(name, _BLOCK_WORDS) for name in ("rate", "output", "block"))
    with c.step("squeezing"):
        output.write(0, _xor(_deinterleaved(lanes.read(0, _BLOCK_WORDS)), block.read(0, _BLOCK_WORDS)))


def whole_block(c: Circuit, decrypt: bool) -> None:
    """Both steps for a whole block of a message. Either way, the ciphertext becomes the rate."""
    rate, output, block = (c.buffer(name, _BLOCK_WORDS) for name in ("rate", "output", "block"))
    for at in range(0, _BLOCK_WORDS, 2):
        with c.step("block + rate"):
            given = block.read(at, 2)
            other = _xor(_deinterleaved(rate.read(at, 2)), given)
            output.write(at, other)
        with c.step("the new rate"):
            rate.write(at, _interleaved(given if decrypt else other))


def join(c: Circuit, words: int) -> None:
    """Unmask some words. It is only for levelled code."""
    output, first, second = (c.buffer(name, words) for name in ("output", "first", "second"))
    with c.step("unmasking"):
        output.write(0, _xor(first.read(0, words), second.read(0, words)))


def _levelled_steps(mode: ascon.Ascon) -> dict[str, Step]:
    """XORing the random words into the plain state is the same step as joining its shares."""
    return {
        "permute_block": Step(partial(permute, rounds=mode.block_rounds)),
        "join_block": Step(partial(join, words=_BLOCK_WORDS)),
        "join_state": Step(partial(join, words=_STATE_WORDS)),
    }


def _program(mode: ascon.Ascon, options: CircuitOptions) -> Program:
    linear: dict[str, Callable[[Circuit], None]] = {
        "expand_key": expand_key,
        "add_key": add_key,
        "flip": flip,
        "absorb": absorb,
        "squeeze": squeeze,
        "seal_block": partial(whole_block, decrypt=False),
        "open_block": partial(whole_block, decrypt=True),
    }
    steps = {
        "start": Step(partial(start, initial_value=mode.initial_value), options.gadget),
        "permute": Step(partial(permute, rounds=ascon.ROUNDS), options.gadget),
        "permute_block": Step(partial(permute, rounds=mode.block_rounds), options.gadget),
        **{name: Step(define) for name, define in linear.items()},
        **common_steps(wiped_words=_STATE_WORDS + 2 * _BLOCK_WORDS),
    }
    is_levelled = options.settings.get("protection") == "levelled"
    return Program(
        steps | _levelled_steps(mode) if is_levelled else steps,
        templates=("keys.c", "mode.c", "ascon.c", "aead.c", "nist.c"),
        key_words=_BLOCK_WORDS,
        mode_random_words=_STATE_WORDS if is_levelled else 0,
        padding=mode.padding,
    )


FAMILY = Family("ascon", _program, TOFFOLI, TOFFOLI)
