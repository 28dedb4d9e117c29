"""The assembly that calls a described function, by its processor's calling convention.

The harness runs it as it would a `masklab_target`. It loads the arguments, clears every other register and
latch, makes the call, and stores any return value.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ...core.arguments import Argument, Output, Random, Share
from ...core.integers import round_up
from ..function import Call, Function, Passed
from ..image import BufferSizes

#: The routines that the harness runs before and under the trigger, and where the measured function returns.
SETUP, ENTRY, RETURNED = "masklab_described_setup", "masklab_described", "masklab_function_returned"


class _Word(NamedTuple):
    """One word of an argument: the value of an `expression`, or the `loaded` bytes at that address."""

    expression: str
    loaded: int = 0
    is_signed: bool = False


class _Convention(ABC):
    """How one architecture passes words. Each subclass gives the text of the instructions."""

    registers: Sequence[str]
    preamble: Sequence[str] = ()
    #: Whether a 64-bit argument begins at an even register.
    aligns_pairs = False
    stack_alignment: int

    def place(self, parameters: Sequence[Sequence[_Word]]) -> tuple[dict[int, _Word], dict[int, _Word]]:
        """The word in each register, by its number, and on the stack, by its offset."""
        in_registers, on_stack = dict[int, _Word](), dict[int, _Word]()
        register = offset = 0
        for words in parameters:
            if len(words) == 2 and self.aligns_pairs:
                register += register % 2
            if len(words) == 2 and register >= len(self.registers):
                offset += offset % 8
            for word in words:
                if register < len(self.registers):
                    in_registers[register] = word
                    register += 1
                else:
                    on_stack[offset] = word
                    offset += 4
        return in_registers, on_stack

    @abstractmethod
    def fetch(self, register: str, word: _Word) -> Iterator[str]: ...

    @abstractmethod
    def move_stack(self, size: int) -> str: ...

    @abstractmethod
    def to_stack(self, offset: int) -> str:
        """Store the first register."""

    @abstractmethod
    def clear_and_call(self, function: str) -> Iterator[str]: ...

    @abstractmethod
    def store_result(self, address: str, size: int) -> Iterator[str]: ...

    @abstractmethod
    def leave(self) -> Iterator[str]: ...


class _Thumb(_Convention):
    """The AAPCS, in instructions that even a Cortex-M0 has."""

    registers = ("r0", "r1", "r2", "r3")
    preamble = (".syntax unified", ".thumb")
    aligns_pairs = True
    stack_alignment = 8

    def fetch(self, register: str, word: _Word) -> Iterator[str]:
        yield f"ldr {register}, ={word.expression}"
        if word.loaded:
            suffix = {1: "b", 2: "h", 4: ""}[word.loaded]
            yield f"ldr{suffix} {register}, [{register}]"
            if word.is_signed and suffix:
                yield f"sxt{suffix} {register}, {register}"

    def move_stack(self, size: int) -> str:
        return f"{'add' if size > 0 else 'sub'} sp, #{abs(size)}"

    def to_stack(self, offset: int) -> str:
        return f"str r0, [sp, #{offset}]"

    def clear_and_call(self, function: str) -> Iterator[str]:
        yield from (f"ldr r4, ={function}", "movs r5, #1", "orrs r4, r5", "mov lr, r4")
        yield from ("b 1f", ".ltorg", "1:", "ldr r5, 2f", "ldr r4, [r5]", "str r4, [r5]")
        yield from (f"mov r{number}, r4" for number in range(5, 13))
        yield from ("b 3f", ".balign 4", "2: .word masklab_zero", "3:")
        yield from ("rors r4, r4", "msr APSR_nzcvq, r4", "blx lr")

    def store_result(self, address: str, size: int) -> Iterator[str]:
        yield f"ldr r2, ={address}"
        yield f"str{ {1: 'b', 2: 'h'}.get(size, '') } r0, [r2]"
        if size == 8:
            yield "str r1, [r2, #4]"

    def leave(self) -> Iterator[str]:
        yield from ("ldr r2, =masklab_returned", "mov pc, r2", ".ltorg")


class _Rv32(_Convention):
    """The ILP32 convention."""

    registers = tuple(f"a{number}" for number in range(8))
    stack_alignment = 16

    def fetch(self, register: str, word: _Word) -> Iterator[str]:
        yield f"lui {register}, %hi({word.expression})"
        yield f"addi {register}, {register}, %lo({word.expression})"
        if word.loaded:
            suffix = {1: "b", 2: "h", 4: "w"}[word.loaded] + (
                "" if word.is_signed or word.loaded == 4 else "u"
            )
            yield f"l{suffix} {register}, 0({register})"

    def move_stack(self, size: int) -> str:
        return f"addi sp, sp, {size}"

    def to_stack(self, offset: int) -> str:
        return f"sw a0, {offset}(sp)"

    def clear_and_call(self, function: str) -> Iterator[str]:
        yield from self.fetch("ra", _Word(function))
        yield from self.fetch("gp", _Word("masklab_global_pointer"))
        yield from ("la t0, masklab_zero", "lw t1, 0(t0)", "sw t1, 0(t0)")
        yield from (f"li t{number}, 0" for number in (0, 2, 3, 4, 5, 6))
        yield from ("sll t1, t1, t1", "jalr ra")

    def store_result(self, address: str, size: int) -> Iterator[str]:
        yield f"la t0, {address}"
        yield f"s{ {1: 'b', 2: 'h'}.get(size, 'w') } a0, 0(t0)"
        if size == 8:
            yield "sw a1, 4(t0)"

    def leave(self) -> Iterator[str]:
        yield from ("la t0, masklab_returned", "jr t0")


_CONVENTIONS = {"thumb": _Thumb(), "rv32": _Rv32()}


class _Shim:
    """The text for one function. `constants` collects the bytes that arguments point at."""

    def __init__(self, layout: BufferSizes, convention: _Convention, addresses: Mapping[str, int]) -> None:
        self._layout = layout
        self._convention = convention
        self._addresses = addresses
        self.constants: list[bytes] = []

    def address(self, item: Argument | Share) -> str:
        if isinstance(item, Share):
            return f"{self.address(item.argument)}+{item.number * item.argument.piece_bytes}"
        if isinstance(item, Random):
            return f"masklab_random_bytes+{self._layout.random_offsets[item.name]}"
        return f"masklab_argument_{item.name}"

    def _parameters(self, item: Passed) -> list[list[_Word]]:
        """The words of each parameter that an item stands for."""
        if isinstance(item, bytes):
            self.constants.append(item)
            return [[_Word(f".Lconstant{len(self.constants)}")]]
        if not isinstance(item, Argument | Share):
            value = int(item or 0)
            shifts = (0, 32) if isinstance(item, np.integer) and item.itemsize == 8 else (0,)
            return [[_Word(hex((value >> shift) & 0xFFFF_FFFF)) for shift in shifts]]
        argument = item.argument if isinstance(item, Share) else item
        start, size = self.address(item), argument.dtype.itemsize
        if argument.count is not None or isinstance(argument, Output):
            return [[_Word(start)]]
        is_signed = argument.dtype.kind == "i"
        return [
            [_Word(f"{start}+{at + part}", min(size, 4), is_signed) for part in range(0, size, 4)]
            for at in range(0, size if isinstance(item, Share) else argument.stored_bytes, size)
        ]

    def call(self, call: Call, is_measured: bool = False) -> Iterator[str]:
        convention = self._convention
        parameters = [words for item in call.arguments for words in self._parameters(item)]
        in_registers, on_stack = convention.place(parameters)
        frame = round_up(max(on_stack, default=-4) + 4, convention.stack_alignment)
        if frame:
            yield convention.move_stack(-frame)
        for offset, word in on_stack.items():
            yield from convention.fetch(convention.registers[0], word)
            yield convention.to_stack(offset)
        for number, register in enumerate(convention.registers):
            yield from convention.fetch(register, in_registers.get(number, _Word("0")))
        address = self._addresses.get(call.symbol)
        yield from convention.clear_and_call(call.symbol if address is None else hex(address))
        if is_measured:
            yield f"{RETURNED}:"
        elif frame:
            yield convention.move_stack(frame)

    def routine(self, name: str, body: Iterable[str]) -> Iterator[str]:
        yield from (".text", ".balign 4", f".global {name}", f".type {name}, %function", f"{name}:")
        yield from (*body, *self._convention.leave(), f".size {name}, . - {name}")


def shim_text(
    function: Function,
    layout: BufferSizes,
    architecture: str,
    addresses: Mapping[str, int],
    aliases: Mapping[str, str],
) -> str:
    """The whole assembly file.

    `addresses` are those of the symbols in a linked ELF file. `aliases` gives, for each named generator,
    the routine of the harness that stands for it.
    """
    convention = _CONVENTIONS[architecture]
    shim = _Shim(layout, convention, addresses)
    *setup, measured = function.calls
    lines = [*convention.preamble, f".set masklab_global_pointer, {addresses.get('__global_pointer$', 0):#x}"]
    if setup:
        lines += shim.routine(SETUP, (line for call in setup for line in shim.call(call)))
    body = list(shim.call(measured, is_measured=True))
    if (returned := function.returns) is not None:
        size = returned.argument.piece_bytes if isinstance(returned, Share) else returned.stored_bytes
        body += convention.store_result(shim.address(returned), size)
    lines += shim.routine(ENTRY, body)
    if aliases:  # in this file, since an alias needs its routine beside it
        lines.append('#include "harness/stream.S"')
    for name, routine in aliases.items():
        lines += [f".weak {name}", f".set {name}, {routine}", f".type {name}, %function"]
    lines.append(".section .rodata")
    for number, data in enumerate(shim.constants, 1):
        lines += [".balign 8", f".Lconstant{number}:", *(f".byte {byte}" for byte in data)]
    return "\n".join(lines) + "\n"
