"""Which values of a stage may meet in a register, a latch or a bus.

The answer comes from the verifier's algebra, made fast in two ways. Each question is asked relative to
the last cut, so rounds that are alike share their answers. And bit positions that no constant tells
apart behave alike, so one stands for all.
"""

from collections.abc import Collection, Iterable, Sequence
from functools import lru_cache, reduce
from typing import Any

from ...core.errors import MasklabError
from ..algebra import FREE_BITS, Algebra
from ..circuit import ONES, Place, Role, ror
from .interface import Selection, Value, VirtualInstruction

#: A value is a temporary's number, or one of these. What an earlier stage left is `UNKNOWN` or below.
PUBLIC, UNKNOWN = -1, -2
#: The algebra's allowance for one stage, which is some seconds.
_WORK, _WORK_PER_INSTRUCTION = 4_000_000, 500
#: The values that the barrel shifter puts out are numbered from here, past every temporary.
_FIRST_SHIFTED = 1 << 24
_Node = tuple[Any, ...]


#: The sets of bit positions that no constant tells apart, each as a word.
_Classes = frozenset[int]
_ALL_ALIKE = frozenset([ONES])


@lru_cache(maxsize=4096)
def _refined(one: _Classes, other: _Classes) -> _Classes:
    return frozenset(a & b for a in one for b in other if a & b)


@lru_cache(maxsize=4096)
def _rotated(classes: _Classes, count: int) -> _Classes:
    return frozenset(ror(positions, count) for positions in classes)


class _Expressions:
    """Word expressions, each stored once and known by its number."""

    def __init__(self, most_work: int) -> None:
        self._algebra = Algebra()
        self._most_work = most_work
        self._nodes: list[_Node] = []
        self._numbers: dict[_Node, int] = {}
        #: For each expression, by the constants within it.
        self._classes: list[_Classes] = []
        #: The algebra's form for each expression and bit position.
        self._bits: dict[tuple[int, int], int] = {}
        self._answers: dict[tuple[bool, frozenset[int]], bool] = {}
        self._zero_answers: dict[frozenset[int], bool] = {}
        #: The algebra's variables that are bits of fresh random words.
        self._fresh = 0

    def make(self, op: str, *parts: Any) -> int:
        """Takes ("xor" or "and", a, b), ("ror", a, count), ("constant", value) or a named variable."""
        node = (op, *parts)
        if op == "ror" and not parts[1]:
            return int(parts[0])
        if node not in self._numbers:
            classes = _ALL_ALIKE
            if op == "constant":
                classes = frozenset([parts[0] & ONES, ~parts[0] & ONES]) - {0}
            elif op in ("xor", "and"):
                classes = _refined(self._classes[parts[0]], self._classes[parts[1]])
            elif op == "ror":
                classes = _rotated(self._classes[parts[0]], parts[1])
            self._classes.append(classes)
            self._numbers[node] = len(self._nodes)
            self._nodes.append(node)
        return self._numbers[node]

    def _bit(self, number: int, position: int) -> int:
        """The form of one bit of an expression. Circuits are deep, so this keeps its own stack."""
        bits = self._bits
        if (form := bits.get((number, position))) is not None:
            return form
        pending = [(number, position)]
        while (number, position) not in bits:
            at, lane = pending[-1]
            op, *parts = self._nodes[at]
            inputs = [(parts[0], lane), (parts[1], lane)] if op in ("xor", "and") else []
            if op == "ror":
                inputs = [(parts[0], (lane + parts[1]) % 32)]
            if missing := [bit for bit in inputs if bit not in bits]:
                pending += missing
            elif pending.pop() not in bits:
                bits[at, lane] = self._combine(op, [bits[bit] for bit in inputs] or parts, lane)
        return bits[number, position]

    def _combine(self, op: str, parts: Sequence[int], lane: int) -> int:
        if op == "xor":
            return parts[0] ^ parts[1]
        if op == "and":
            return self._algebra.multiply(*parts)
        if op == "ror":
            return parts[0]
        if op == "constant":
            return (parts[0] >> lane) & 1
        if op == "secret":
            return self._algebra.secret()
        mask = self._algebra.mask()
        if op == "fresh":
            self._fresh |= mask
        return mask

    def harmless(self, numbers: frozenset[int], with_unknown: bool) -> bool:
        """Whether their XOR is independent of the secrets. Only a fresh mask hides an unknown value."""
        key = with_unknown, numbers
        if key not in self._answers:
            if self._algebra.work > self._most_work:
                raise MasklabError(
                    "the circuit is too deep to harden in one piece; mark its rounds with c.round(words)"
                )
            classes = reduce(_refined, (self._classes[number] for number in numbers), _ALL_ALIKE)
            self._answers[key] = all(
                self._harmless_at(numbers, positions.bit_length() - 1, with_unknown) for positions in classes
            )
        return self._answers[key]

    def hide_from_zero_flag(self, numbers: frozenset[int]) -> bool:
        """Whether these words are hardly ever zero together, or else show nothing when taken together."""
        if numbers not in self._zero_answers:
            work = self._algebra.work  # all 32 positions take part, which the allowance does not foresee
            self._zero_answers[numbers] = (
                any(self._uniform_bits(number) >= FREE_BITS for number in numbers)
                or self._algebra.exposed_secrets(self._operand_bits(numbers)) == []
                or self._algebra.free_bits([self._bit(n, at) for n in numbers for at in range(32)])
                >= FREE_BITS
            )
            self._algebra.work = work
        return self._zero_answers[numbers]

    def _uniform_bits(self, number: int) -> int:
        return sum(
            positions.bit_count()
            for positions in self._classes[number]
            if self._algebra.covered(self._bit(number, positions.bit_length() - 1), self._algebra.masks)
        )

    def _operand_bits(self, numbers: Iterable[int]) -> list[int]:
        """The forms of bits that these words are a function of, with the outermost products undone."""
        forms, pending = set[int](), [(number, position) for number in numbers for position in range(32)]
        while pending:
            number, position = pending.pop()
            op, *parts = self._nodes[number]
            if (form := self._bit(number, position)) <= 1:
                continue
            if op == "and":
                pending += ((part, position) for part in parts)
            elif op == "ror":
                pending.append((parts[0], (position + parts[1]) % 32))
            else:
                forms.add(form)
        return sorted(forms)

    def _harmless_at(self, numbers: Iterable[int], position: int, with_unknown: bool) -> bool:
        form = 0
        for number in numbers:
            form ^= self._bit(number, position)
        if with_unknown:
            return self._algebra.covered(form, self._fresh)
        chances = self._algebra.chances(form)
        return chances is not None and chances.constant


class Hazards:
    """Says which values of one stage may meet. The stage's words come in pairs of shares.

    The cuts divide the stage into segments. At each cut, every pair counts as a new secret under a new mask.
    """

    def __init__(self, selection: Selection) -> None:
        self._expressions = _Expressions(_WORK + _WORK_PER_INSTRUCTION * len(selection.code))
        self._defined: dict[int, VirtualInstruction] = {}
        #: For a load of what the same segment has stored, the value that it gets.
        self._same: dict[int, int] = {}
        #: The segment in which each value that is not public was made.
        self._segment: dict[int, int] = {}
        #: For a value made only of round keys, which share of them.
        self._key_share: dict[int, int | None] = {}
        #: The expression for a value, in terms of the words at the start of a segment.
        self._known: dict[tuple[int, int], int] = {}
        self._answers: dict[tuple[int, ...], bool] = {}
        self._zero_answers: dict[tuple[int, int], bool] = {}
        self._shifted: dict[tuple[int, int], int] = {}
        #: Loaded words are numbered from a segment's start, so that similar rounds share names.
        self._ordinals: dict[Place, int] = {}
        self._loads_before = [0] * (len(selection.cuts) + 1)
        #: The last cut that each value passes through.
        self._last_cut: dict[int, int] = {}
        for segment, words in enumerate([[Value(temp) for temp in selection.entries], *selection.cuts]):
            self._cut(segment, words)
        self._segment |= dict.fromkeys(selection.entries, 0)
        stored: dict[tuple[Place | None, int], int] = {}
        for instruction in selection.code:
            where = instruction.place, instruction.cuts
            if instruction.moved is not None:
                stored[where] = self.value(instruction.moved)
            elif where in stored:
                self._same[instruction.result or 0] = stored[where]
            elif instruction.result is not None:
                self._define(instruction.result, instruction)

    def value(self, temp: int) -> int:
        """The number by which `harmless` knows what a temporary holds."""
        return self._same.get(temp, temp if temp in self._segment else PUBLIC)

    def shifted(self, value: int, rotation: int) -> int:
        """The barrel shifter's output."""
        if value == PUBLIC:
            return PUBLIC
        if (value, rotation) in self._shifted:
            return self._shifted[value, rotation]
        number = _FIRST_SHIFTED + len(self._shifted)
        self._shifted[value, rotation] = number
        self._defined[number] = VirtualInstruction("move", second=value, rotation=rotation)
        self._segment[number] = self._segment[value]
        self._last_cut[number] = self._last_cut.get(value, 0)
        if value in self._key_share:
            self._key_share[number] = self._key_share[value]
        return number

    def _cut(self, segment: int, words: Sequence[Value]) -> None:
        make = self._expressions.make
        for index, (temp, rotation, offset) in enumerate(words):
            if temp is not None:
                held = make("xor", self._share(("word", index // 2), index % 2), make("constant", offset))
                self._known[temp, segment] = make("ror", held, -rotation % 32)
                self._last_cut[temp] = segment

    def _share(self, name: _Node, share: int | None) -> int:
        """Share 1 of a secret is its mask, and share 0 is the secret XOR that mask."""
        mask = self._expressions.make("mask", name)
        return mask if share else self._expressions.make("xor", mask, self._expressions.make("secret", name))

    def _define(self, temp: int, instruction: VirtualInstruction) -> None:
        inputs = [value for value in map(self.value, instruction.sources) if value != PUBLIC]
        role = instruction.place.region.role if instruction.place else None
        self._defined[temp] = instruction
        if role in (None, Role.TABLE) and (not inputs or instruction.op == "reveal"):
            return
        self._segment[temp] = instruction.cuts
        if instruction.place:
            word = _unshared(instruction)
            if word not in self._ordinals:
                self._ordinals[word] = len(self._ordinals)
                for later in range(instruction.cuts + 1, len(self._loads_before)):
                    self._loads_before[later] = len(self._ordinals)
        shares = {instruction.share} if role is Role.KEYS else {self._key_share.get(v) for v in inputs}
        if len(shares) == 1 and None not in shares:
            self._key_share[temp] = shares.pop()

    def _expression(self, value: int, segment: int) -> int:
        """A value in terms of the words at the start of `segment`."""
        known = self._known
        if (expression := known.get((value, segment))) is not None:
            return expression
        pending = [value]
        while (value, segment) not in known:
            instruction = self._defined[pending[-1]]
            inputs = map(self.value, instruction.sources)
            if missing := [v for v in inputs if v != PUBLIC and (v, segment) not in known]:
                pending += missing
            else:
                known[pending.pop(), segment] = self._build(instruction, segment)
        return known[value, segment]

    def _operand(self, temp: int, segment: int, op: str) -> int:
        make = self._expressions.make
        if (value := self.value(temp)) != PUBLIC:
            return self._known[value, segment]
        immediate = self._defined[temp].immediate if self._defined[temp].op == "constant" else None
        if isinstance(immediate, int):
            return make("constant", immediate)
        # A round constant only renames the secrets. Any other public word might be anything.
        return make("constant", 0) if op == "xor" else make("secret", temp)

    def _build(self, instruction: VirtualInstruction, segment: int) -> int:
        """The expression for an instruction's result, once those of its operands are known."""
        make = self._expressions.make
        op = instruction.op
        if instruction.place:
            name = ("load", self._ordinals[_unshared(instruction)] - self._loads_before[segment])
            random = instruction.place.region.role is Role.RANDOM
            return make("fresh", name) if random else self._share(name, instruction.share)
        if instruction.second is None:
            b = make("constant", instruction.immediate)
        else:
            b = make("ror", self._operand(instruction.second, segment, op), instruction.rotation)
        if op in ("not", "and-not"):
            b = make("xor", b, make("constant", ONES))
        if op == "shift":
            return make("and", b, make("constant", instruction.immediate))
        if op == "swap-bytes":
            b = make("ror", b, instruction.immediate or 0)
            halves = (
                make("and", make("ror", b, 24), make("constant", 0x00FF00FF)),
                make("and", make("ror", b, 8), make("constant", 0xFF00FF00)),
            )
            return make("xor", *halves)
        if instruction.first is None:
            return b
        a = self._operand(instruction.first, segment, op)
        if op == "or":
            return make("xor", make("xor", a, b), make("and", a, b))
        return make("xor" if op == "xor" else "and", a, b)

    def harmless(self, *values: int) -> bool:
        """Whether the XOR of these values is independent of the secrets. Each alone is taken to be."""
        answer = self._answers.get(values)
        if answer is None:
            answer = self._answers[values] = self._decide(values)
        return answer

    def _decide(self, values: Sequence[int]) -> bool:
        # x ^ x = 0, so only the values that occur an odd number of times are left.
        left = {value for value in values if value != PUBLIC and values.count(value) % 2}
        if len(left) < 2:
            return True
        # The masks of round keys may be related, so no share 0 of one may meet a share 1 of any.
        if {0, 1} <= {self._key_share.get(value) for value in left}:
            return False
        expressions, with_unknown = self._in_one_segment(left)
        return self._expressions.harmless(expressions, with_unknown)

    def hide_from_zero_flag(self, old: int, new: int) -> bool:
        """Whether the Z flag may go from one value's to the other's, given that their XOR is harmless."""
        if (answer := self._zero_answers.get((old, new))) is None:
            expressions, with_unknown = self._in_one_segment({old, new})
            answer = self._zero_answers[old, new] = with_unknown or self._expressions.hide_from_zero_flag(
                expressions
            )
        return answer

    def _last_segment(self, value: int) -> int:
        return max(self._segment[value], self._last_cut.get(value, 0))

    def _in_one_segment(self, left: Collection[int]) -> tuple[frozenset[int], bool]:
        """The expressions of these values, less equal pairs, and whether any value counts as unknown.

        Round keys are independent of the state's masks at any cut. Any other value can be expressed in the
        segments up to its last, and counts as unknown if that is more than one behind the newest.
        """
        if len(left) == 2:  # most often, two values of the state whose last segment is the same
            a, b = left
            are_of_the_state = a >= 0 and b >= 0 and a not in self._key_share and b not in self._key_share
            if are_of_the_state and (segment := self._last_segment(a)) == self._last_segment(b):
                x, y = self._expression(a, segment), self._expression(b, segment)
                return frozenset((x, y) if x != y else ()), False
        known = [value for value in left if value >= 0]
        last_segments = {value: self._last_segment(value) for value in known if value not in self._key_share}
        newest = max((self._segment[value] for value in last_segments), default=0)
        recent = [value for value in known if last_segments.get(value, newest) >= newest - 1]
        if of_the_state := [last_segments[value] for value in recent if value in last_segments]:
            segment = min(of_the_state)
        else:
            segment = max((self._segment[value] for value in recent), default=0)

        expressions: set[int] = set()
        for value in recent:
            expressions ^= {self._expression(value, segment)}
        return frozenset(expressions), len(recent) < len(left)


def _unshared(load: VirtualInstruction) -> Place:
    """Where share 0 of the loaded word is."""
    assert load.place
    return Place(load.place.region, load.place.word - (load.share or 0) * load.place.region.unit)
