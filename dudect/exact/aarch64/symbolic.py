"""What A64 instructions do to words that may be expressions.

The integer instructions that compilers use for addresses, counters and conditions have exact rules. For any
other, Unicorn gives the result if every operand is a number. If not, the result may be anything, and is
secret if an operand is.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial

from ....capture.emulator.aarch64_calls import request_of
from ....capture.emulator.aarch64_cpu import Aarch64Cpu, Calculator, listing_of
from ....capture.emulator.markers import guards_of
from ....capture.inputs.calls import Operation
from ....capture.symbolic.harness import buffers_of, routines_of, variable_at, window_of
from ....core.symbolic.device import State, SymbolicDevice
from ....core.symbolic.instructions import C, N, V, Z, difference_flags, holds, sum_flags
from ....core.symbolic.walker import Stop, Walker
from ....core.symbolic.words import Word, Words
from ....firmware import Image
from .dataflow import (
    FIRST_VECTOR,
    FLAGS,
    LR,
    NOWHERE,
    SP,
    ZERO,
    Flow,
    FlowKind,
    Register,
    flow_of,
    registers_in,
)

_CONDITIONS = {
    name: code
    for code, name in enumerate(
        ["eq", "ne", "hs", "lo", "mi", "pl", "vs", "vc", "hi", "ls", "ge", "lt", "gt", "le", "al", "nv"]
    )
}
_SHIFTS = {"lsl": "left", "lsr": "right", "asr": "signed right"}
_EXTENDED_BITS = {"b": 8, "h": 16, "w": 32, "x": 64}
#: A vector register is two words. The upper halves follow all the numbers of dataflow.py.
_UPPER = NOWHERE + 1 - FIRST_VECTOR
_SLOTS = FLAGS + _UPPER
#: Aliases as the instructions that they stand for. The numbers are operands, and z is the zero register.
_ALIASES = {
    "cmp": "subs z 0 1", "cmn": "adds z 0 1", "tst": "ands z 0 1", "neg": "sub 0 z 1", "negs": "subs 0 z 1",
    "ngc": "sbc 0 z 1", "mvn": "orn 0 z 1", "mul": "madd 0 1 2 z", "mneg": "msub 0 1 2 z",
    "umull": "umaddl 0 1 2 z", "smull": "smaddl 0 1 2 z",
}  # fmt: skip
#: The same for those that invert their condition.
_INVERTING = {
    "cset": "csinc 0 z z", "csetm": "csinv 0 z z", "cinc": "csinc 0 1 1", "cinv": "csinv 0 1 1",
    "cneg": "csneg 0 1 1",
}  # fmt: skip

#: Runs the instruction with the given registers, and returns those that are wanted.
_RunAlone = Callable[[Mapping[int, int], Sequence[int]], list[int]]


def _operands(text: str) -> list[str]:
    """Split at the commas outside brackets."""
    return re.findall(r"\[.*?\]!?|\{.*?\}(?:\[\w+\])?|[^,\s][^,]*", text)


def _number(text: str) -> int:
    return int(text.lstrip("#"), 0)


def _canonical(mnemonic: str, operands: list[str]) -> tuple[str, list[str]]:
    """An alias as the instruction that it stands for."""
    if mnemonic not in _ALIASES and mnemonic not in _INVERTING:
        return mnemonic, operands
    name, *pattern = (_ALIASES | _INVERTING)[mnemonic].split()
    zero = "wzr" if operands[0].startswith("w") else "xzr"
    used = max(int(one) for one in pattern if one != "z")
    rest = operands[used + 1 :]
    if mnemonic in _INVERTING:
        rest = [list(_CONDITIONS)[_CONDITIONS[rest[0]] ^ 1]]
    return name, [zero if one == "z" else operands[int(one)] for one in pattern] + rest


class _Running:
    """One instruction on one path."""

    def __init__(self, walker: Walker, state: State, flow: Flow, mnemonic: str, operands: list[str]) -> None:
        self.walker, self.state, self.words, self.flow = walker, state, walker.words, flow
        self.mnemonic, self.operands = mnemonic, operands
        self.bits = 32 if operands and operands[0].startswith("w") else 64

    def get(self, register: Register) -> Word:
        word = 0 if register.number == ZERO else self.state.registers[register.number]
        return self.words.field(word, 0, min(8 * register.size, 64))

    def read(self, operand: str) -> Word:
        if operand.startswith("#"):
            return _number(operand) & ((1 << self.bits) - 1)
        return self.get(registers_in(operand)[0])

    def put(self, register: Register, low: Word, high: Word = 0) -> None:
        if register.number in (ZERO, NOWHERE):
            return
        low = self.words.field(low, 0, min(8 * register.size, 64))
        if self.state.address in self.walker.device.marks.declassifying:
            low = self.walker.declassify(self.state, low)
        self.state.registers[register.number] = low
        if register.number >= FIRST_VECTOR:
            self.state.registers[register.number + _UPPER] = high

    def signed(self, word: Word, bits: int | None = None) -> Word:
        return self.words.field(word, 0, bits or self.bits, signed=True)

    def shifted(self, kind: str, word: Word, amount: Word) -> Word:
        if kind == "ror":
            return self.words.rotate(word, amount, self.bits)
        return self.words.shift(_SHIFTS[kind], self.signed(word) if kind == "asr" else word, amount)

    def modified(self, operands: Sequence[str]) -> Word:
        """A register or an immediate, with the shift or the extension that may follow it."""
        word = self.read(operands[0])
        if operands[1:]:
            kind, _, amount = operands[1].partition(" ")
            if kind[1:3] == "xt":
                word = self.words.field(word, 0, _EXTENDED_BITS[kind[3]], signed=kind[0] == "s")
                kind = "lsl"
            word = self.shifted(kind, word, _number(amount or "0"))
        return self.words.field(word, 0, self.bits)

    # Branches, loads and stores

    def branch(self) -> None:
        words, state, name, operands = self.words, self.state, self.mnemonic, self.operands
        following = state.address + 4
        taken = 1
        if name.startswith("b."):
            taken = self.walker.decide(state, holds(words, state, _CONDITIONS[name[2:]]))
        elif name[:2] in ("cb", "tb"):
            tested = self.read(operands[0])
            if name[0] == "t":
                tested = words.field(tested, _number(operands[1]), 1)
            taken = self.walker.decide(state, words.xor(words.equal(tested, 0), int(name[2] == "n")))
        target = self.read(operands[-1]) if operands else state.registers[LR]
        if name in ("br", "blr", "ret") and isinstance(target, int):
            self.walker.decide(state, target)
        elif name not in ("br", "blr", "ret"):
            target = _number(operands[-1])
        self.walker.jump(
            state, target if taken else following, following if self.flow.kind is FlowKind.CALL else None
        )
        if self.flow.kind is FlowKind.CALL:
            state.registers[LR] = following

    def transfer(self) -> None:
        words, state, flow = self.words, self.state, self.flow
        self.bits = 64  # the width of an address
        at = next((index for index, one in enumerate(self.operands) if one.startswith("[")), None)
        if at is None:  # relative to the program counter
            base, address, after = None, self.read(self.operands[-1]), None
        else:
            base, *offset = _operands(self.operands[at].strip("[]!"))
            address = words.add(self.read(base), self.modified(offset) if offset else 0)
            after = address if self.operands[at].endswith("!") else None
            if self.operands[at + 1 :]:
                after = words.add(address, self.read(self.operands[at + 1]))
        sizes = self._sizes()
        stores = flow.kind is FlowKind.STORE
        place = self.walker.locate(state, address, sum(sizes), stores)
        # Pieces of up to a word: each one's offset, its bytes, and its register's slot.
        chunks = [
            (sum(sizes[:index]) + start, min(size - start, 8), register.number + (_UPPER if start else 0))
            for index, (register, size) in enumerate(zip(flow.targets, sizes, strict=True))
            for start in range(0, size, 8)
        ]
        is_exact = flow.in_order or self._signed_bytes()
        if stores:
            data = [0 if number == ZERO else state.registers[number] for _, _, number in chunks]
            mixed = [] if is_exact else self._whole(flow.targets)
            for (start, size, _), word in zip(chunks, data, strict=True):
                self.walker.memory.store(
                    state, place, start, size, word if is_exact else words.opaque(*mixed)
                )
        else:
            data = [self.walker.memory.load(state, place, start, size) for start, size, _ in chunks]
            mixed = data + self._whole(flow.targets if flow.partial else ())
            for register, size in zip(flow.targets, sizes, strict=True):
                if not is_exact:
                    self.put(register._replace(size=16), words.opaque(*mixed), words.opaque(*mixed))
                    continue
                low = data.pop(0)
                high = data.pop(0) if size > 8 else 0
                self.put(register, self.signed(low, 8 * size) if self._signed_bytes() else low, high)
        if base and after is not None:
            self.put(registers_in(base)[0], after)

    def _signed_bytes(self) -> int:
        """The bytes that a sign-extending load reads for each register, or 0 for any other instruction."""
        match = re.fullmatch(r"ld(?:u?r|p)s([bhw])", self.mnemonic)
        return _EXTENDED_BITS[match[1]] // 8 if match else 0

    def _sizes(self) -> list[int]:
        """The bytes that each register moves."""
        if self._signed_bytes():
            return [self._signed_bytes()] * len(self.flow.targets)
        if self.operands[0].endswith("]") or re.fullmatch(r"ld[1-4]r", self.mnemonic):  # one lane of each
            element = re.findall(r"\.\d*([bhsd])", self.operands[0])[0]
            return [1 << "bhsd".index(element)] * len(self.flow.targets)
        return [register.size for register in self.flow.targets]

    def _whole(self, registers: Sequence[Register]) -> list[Word]:
        """The words in these registers: both halves of a vector, and each of the flags."""
        words: list[Word] = []
        for register in registers:
            if register.number == FLAGS:
                words += (self.state.flag(index) for index in (N, Z, C, V))
            elif register.number >= FIRST_VECTOR and register.number != ZERO:
                words += (self.state.registers[register.number + half] for half in (0, _UPPER))
            else:
                words.append(self.get(register))
        return words

    # Everything else

    def compute(self, run_alone: _RunAlone) -> None:
        if self.flow.kind is FlowKind.DIVIDE:
            self.walker.timed(self.state, self._whole(self.flow.sources))
        registers = [one for one in (*self.flow.targets, *self.flow.sources) if one.is_vector]
        if not registers and (result := self._integer()) is not None:
            self.put(registers_in(self.operands[0])[0], result)
        elif self.mnemonic == "fmov" and re.fullmatch(r"[wxsd]\d+ [wxsd]\w+", " ".join(self.operands)):
            self.put(registers_in(self.operands[0])[0], self.read(self.operands[1]))
        else:
            self._by_flow(run_alone)

    def _by_flow(self, run_alone: _RunAlone) -> None:
        """Run an instruction that has no rule: on Unicorn if its operands are numbers, and else as opaque."""
        words, state, flow = self.words, self.state, self.flow
        operands = self._whole(flow.sources)
        targets = [register for register in flow.targets if register.number != NOWHERE]
        if not all(isinstance(word, int) for word in operands):
            for register in targets:
                if register.number == FLAGS:
                    state.flags[:4] = [words.opaque(*operands, bits=1) for _ in range(4)]
                else:
                    whole = register._replace(size=16) if register.number >= FIRST_VECTOR else register
                    self.put(whole, words.opaque(*operands), words.opaque(*operands))
            return
        given: dict[int, int] = {}
        for register in (one for one in flow.sources if one.number != ZERO):
            parts = [part for part in self._whole([register]) if isinstance(part, int)]
            places = (31, 30, 29, 28) if register.number == FLAGS else (0, 64)
            value = sum(part << place for part, place in zip(parts, places, strict=False))
            given[register.number] = given.get(register.number, 0) | value
        for register, value in zip(targets, run_alone(given, [one.number for one in targets]), strict=True):
            if register.number == FLAGS:
                state.flags[:4] = [(value >> (31 - index)) & 1 for index in (N, Z, C, V)]
            else:
                self.put(register._replace(size=16), value & words.ones, value >> 64)

    def _integer(self) -> Word | None:
        """The result of an instruction on general registers, or None if it has no rule here."""
        words, name, bits = self.words, self.mnemonic, self.bits
        first, *rest = self.operands
        if name in ("mov", "movz", "adr", "adrp"):
            return self.modified(rest)
        if name == "movn":
            return words.invert(self.modified(rest))
        if name == "movk":
            return words.insert(
                self.read(first), _number(rest[0]), _number(rest[1][4:]) if rest[1:] else 0, 16
            )
        if name in ("ccmp", "ccmn"):
            return self._conditional_comparison()
        if match := re.fullmatch(r"([su])xt([bhw])", name):
            return words.field(self.read(rest[0]), 0, _EXTENDED_BITS[match[2]], match[1] == "s")
        a = self.read(rest[0])
        if name == "clz":
            return words.subtract(words.leading_zeros(a), 64 - bits)
        if name in ("rev", "rbit"):
            return words.reverse(a, 8 if name == "rev" else 1, bits)
        if match := re.fullmatch(r"(add|sub|adc|sbc)(s?)", name):
            return self._sum(match[1], a, self.modified(rest[1:]), bool(match[2]))
        if match := re.fullmatch(r"(and|bic|orr|orn|eor|eon)(s?)", name):
            return self._logic(match[1], a, self.modified(rest[1:]), bool(match[2]))
        if name in (*_SHIFTS, "ror"):
            return self.shifted(name, a, words.bit_and(self.read(rest[1]), bits - 1))
        if name in ("ubfx", "sbfx", "ubfiz", "sbfiz", "bfi", "bfxil"):
            return self._bit_field(first, a, _number(rest[1]), _number(rest[2]))
        if name == "extr":
            amount = _number(rest[2])
            return words.bit_or(words.right(self.read(rest[1]), amount), words.left(a, bits - amount))
        if name in ("csel", "csinc", "csinv", "csneg"):
            b = self.read(rest[1])
            b = words.invert(b) if name in ("csinv", "csneg") else b
            b = words.field(words.add(b, int(name in ("csinc", "csneg"))), 0, bits)
            return words.choose(holds(words, self.state, _CONDITIONS[rest[2]]), a, b)
        if match := re.fullmatch(r"([su]?)m(add|sub)l?", name):
            factors = (self.signed(one, 32) if match[1] == "s" else one for one in (a, self.read(rest[1])))
            accumulate = words.add if match[2] == "add" else words.subtract
            return accumulate(self.read(rest[2]), words.multiply(*factors))
        if name in ("umulh", "smulh"):
            return words.high_product(a, self.read(rest[1]), name[0] == "s", name[0] == "s")
        if name in ("udiv", "sdiv"):
            a, b = (self.signed(one) if name[0] == "s" else one for one in (a, self.read(rest[1])))
            return words.choose(words.equal(b, 0), 0, words.divide(a, b, name[0] == "s"))
        return None

    def _sum(self, name: str, a: Word, b: Word, sets_flags: bool) -> Word:
        words, state, bits = self.words, self.state, self.bits
        if name == "sub":
            result = words.field(words.subtract(a, b), 0, bits)
            flags = difference_flags(words, a, b, result, bits)
        else:
            if name == "sbc":
                b = words.field(words.invert(b), 0, bits)
            carry = 0 if name == "add" else state.flag(C)
            result = words.field(words.add(words.add(a, b), carry), 0, bits)
            flags = sum_flags(words, a, b, carry, result, bits)
        if sets_flags:
            state.flags[:4] = flags
        return result

    def _logic(self, name: str, a: Word, b: Word, sets_flags: bool) -> Word:
        words = self.words
        b = words.field(words.invert(b), 0, self.bits) if name in ("bic", "orn", "eon") else b
        if name in ("and", "bic"):
            result = words.bit_and(a, b)
        elif name in ("orr", "orn"):
            result = words.bit_or(a, b)
        else:
            result = words.xor(a, b)
        if sets_flags:
            self.state.flags[:4] = words.field(result, self.bits - 1, 1), words.equal(result, 0), 0, 0
        return result

    def _bit_field(self, target: str, source: Word, lowest: int, width: int) -> Word:
        words, name = self.words, self.mnemonic
        if name == "bfi":
            return words.insert(self.read(target), source, lowest, width)
        if name == "bfxil":
            return words.insert(self.read(target), words.right(source, lowest), 0, width)
        if name.endswith("x"):
            return words.field(source, lowest, width, name[0] == "s")
        return words.left(words.field(source, 0, width, name[0] == "s"), lowest)

    def _conditional_comparison(self) -> Word:
        """It writes no register, so its result is what its first operand holds already."""
        state = self.state
        first, second, otherwise, condition = self.operands
        compares = holds(self.words, state, _CONDITIONS[condition])
        self._sum(
            "sub" if self.mnemonic == "ccmp" else "add", self.read(first), self.read(second), sets_flags=True
        )
        state.flags[:4] = [
            self.words.choose(compares, state.flag(index), (_number(otherwise) >> (3 - index)) & 1)
            for index in (N, Z, C, V)
        ]
        self.operands = ["xzr"]
        return 0


class A64:
    """The `Semantics` of AArch64."""

    def __init__(self, image: Image) -> None:
        self.words = Words(64)
        self._listing = listing_of(image)
        self._decoded = cache(self._decode)
        self._calculator = Calculator()

    def _decode(self, address: int) -> tuple[Flow, str, list[str]]:
        text = self._listing.text(address)
        mnemonic, _, operands = text.partition(" ")
        flow = flow_of(self._listing.word(address), text)
        if any(one.is_vector for one in registers_in(operands)):
            return flow, mnemonic, _operands(operands)
        return flow, *_canonical(mnemonic, _operands(operands))

    def step(self, walker: Walker, state: State) -> None:
        flow, mnemonic, operands = self._decoded(state.address)
        running = _Running(walker, state, flow, mnemonic, operands)
        if flow.kind is FlowKind.UNKNOWN:
            raise Stop("secrets cannot be tracked through that instruction")
        if flow.kind in (FlowKind.BRANCH, FlowKind.CALL, FlowKind.RETURN):
            running.branch()
            return
        if flow.kind in (FlowKind.LOAD, FlowKind.STORE):
            running.transfer()
        elif flow.kind is not FlowKind.IDLE:
            running.compute(partial(self._calculator.run, self._listing.word(state.address)))
        state.target = state.address + 4


def a64_device(image: Image, operation: Operation, fixed: Mapping[str, bytes]) -> SymbolicDevice:
    """An AArch64 image as symbolic execution sees it.

    A call runs any key schedule and then the operation, as the emulator does.
    """
    core = Aarch64Cpu(image)
    platform = image.platform
    core.write(core.address("request"), request_of(operation))
    registers = [0] * _SLOTS
    registers[:4] = (image.buffer(name).start for name in ("output", "input", "key", "random"))
    registers[SP], registers[LR] = core.address("stack_top"), core.address("returned")
    return SymbolicDevice(
        instruction_set=A64(image),
        flash=platform.flash,
        ram=platform.ram,
        contents={platform.flash.start: image.flash, platform.ram.start: core.read(platform.ram)},
        guards=guards_of(image),
        outputs=(),
        routines=routines_of(image, operation),
        stop=core.address("returned"),
        registers=registers,
        buffers=list(buffers_of(image, operation, fixed)),
        marks=window_of(image, operation),
        instruction=listing_of(image).instruction,
        variable=partial(variable_at, image),
    )
