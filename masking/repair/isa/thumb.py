"""What the repair writes for a Cortex-M3 or M4, and for a Cortex-M0."""

from collections.abc import Sequence
from dataclasses import replace

from ....core.isa.dataflow import flags_set_by, transferred
from ....core.isa.instruction import (
    FIRST_EXTRA,
    LOADS,
    LR,
    MULTIPLE_TRANSFERS,
    PC,
    REGISTER_SLOTS,
    SP,
    Alu,
    DecodedInstruction,
    Kind,
    Shift,
    Trait,
)
from ....core.isa.thumb.encoding import multiple
from ....core.isa.thumb.fpu import uses_fpu
from ....core.isa.thumb.read_ports import wide_reads
from ..text.lines import Line
from .encoding import D, Dialect, Encoding, M, N, P, bits, roles_of, stack_step, with_roles
from .thumb_text import text_of

LOW, CORE, FPU = bits(range(8)), bits([*range(13), LR]), bits(range(FIRST_EXTRA, REGISTER_SLOTS))
_NAMES = {
    **{number: f"r{number}" for number in range(13)},
    SP: "sp",
    LR: "lr",
    PC: "pc",
    **{number: f"s{number - FIRST_EXTRA}" for number in range(FIRST_EXTRA, REGISTER_SLOTS)},
}
_OTHER_NAMES = {"sb": 9, "sl": 10, "fp": 11, "ip": 12, "r13": SP, "r14": LR}
_NARROW_FLAGS = Trait.SETS_FLAGS_OUTSIDE_IT
#: The most that one 16-bit instruction adds to the stack pointer, and keeps it aligned.
_STACK_STEP = 504
_WIDE_FORMS = {
    "shift by register, 16-bit": "shift by register, 32-bit",
    "store register, 16-bit": "store register, 32-bit",
}


def _wide(op: DecodedInstruction) -> DecodedInstruction:
    return replace(op, reads=wide_reads(op), is_wide=True)


def _widened(op: DecodedInstruction, sets_flags: bool) -> DecodedInstruction:
    """The 32-bit instruction that does what a 16-bit one does."""
    form = _WIDE_FORMS.get(op.form, op.form)
    operand = "immediate" if op.rm is None else "register"
    if op.operation in (Alu.MOV, Alu.MVN):
        op, form = replace(op, rn=None), form if op.ra is not None else f"move {operand}, 32-bit"
    elif op.kind == Kind.DATA:
        form = f"alu {operand}"
    elif op.kind == Kind.MULTIPLY:
        form = "multiply, dsp"
    elif op.form == "load immediate, 16-bit":
        form = "load word, 12-bit offset" if op.width == 4 else "load immediate, 32-bit"
    traits = (op.traits & ~_NARROW_FLAGS) | Trait.SETS_FLAGS.when(sets_flags)
    return _wide(replace(op, form=form, traits=traits))


def _is_negation(op: DecodedInstruction) -> bool:
    return op.operation == Alu.SUB and op.rn is None


def _tied_role(op: DecodedInstruction) -> int | None:
    """In a 16-bit instruction, the operand that has no field of its own."""
    if op.form == "shift by register, 16-bit":
        return M
    if op.form == "two-register alu, 16-bit":
        return None if op.operation == Alu.MVN or _is_negation(op) else N
    if op.kind != Kind.DATA or op.rd is None or op.rd != op.rn:
        return None
    has_three_fields = _NARROW_FLAGS in op.traits and op.reads[1] is not None
    return None if has_three_fields else N


def _on_stack(load: bool, register: int, offset: int) -> DecodedInstruction:
    kind, form = (Kind.LOAD, "load immediate, 16-bit") if load else (Kind.STORE, "store immediate")
    return DecodedInstruction(kind, form, rd=register, rn=SP, immediate=offset, width=4)


def _stacking(load: bool, register: int) -> DecodedInstruction:
    op = multiple(load, SP, 1 << PC if register == PC else 1, writeback=True, down=not load)
    assert op
    return replace(op, immediate=1 << register)


_KEEP_SP = DecodedInstruction(Kind.DATA, "move register, 16-bit", Alu.MOV, rd=SP, rm=SP, reads=(SP, SP, None))
_LOAD_CODE = DecodedInstruction(Kind.LOAD, "load literal", rd=D, width=4)


class _Thumb(Dialect):
    names, other_names = _NAMES, _OTHER_NAMES
    arguments = range(4)
    preserved = bits([*range(4, 12), SP]) | FPU

    def _is_fixed(self, op: DecodedInstruction) -> bool:
        return Trait.BRANCHES in op.traits or PC in (op.rn, op.rm) or uses_fpu(op) or not text_of(op)

    def plainly(self, op: DecodedInstruction) -> str | None:
        if op.kind in MULTIPLE_TRANSFERS and not uses_fpu(op):
            listed = ", ".join(self.names[number or 0] for number in transferred(op))
            loads, steps = op.kind in LOADS, Trait.WRITEBACK in op.traits
            if op.rn == SP and steps and loads != (Trait.NEGATE in op.traits):
                return f"{'pop' if loads else 'push':<7} {{{listed}}}"
            name = ("ldm" if loads else "stm") + ("db" if Trait.NEGATE in op.traits else "")
            return f"{name:<7} {self.names[op.rn or 0]}{'!' if steps else ''}, {{{listed}}}"
        text = None if self._is_fixed(op) else text_of(op, not op.is_wide and _tied_role(op) is not None)
        return text and self.fill(text, roles_of(op), op.immediate)[0]

    def _with_symbol(self, op: DecodedInstruction, text: str, line: Line, registers: int) -> Encoding:
        operands = line.operands.partition(",")[2].replace("{", "{{").replace("}", "}}")
        return Encoding((with_roles(op),), f"{text} {{d}},{operands}", {D: registers})

    def wipe(self, offsets: Sequence[int]) -> Encoding:
        ops, lines, depth = list[DecodedInstruction](), list[str](), 0

        def move(step: int) -> None:
            ops.append(stack_step(step))
            lines.append(f"{'sub' if step < 0 else 'add'} sp, #{abs(step)}")

        deepest = -(-max(offsets) // 8) * 8
        for offset in sorted(offsets):
            while offset > depth:
                step = min(deepest - depth, _STACK_STEP)
                move(-step)
                depth += step
            ops.append(_on_stack(False, P, depth - offset))
            lines.append(f"str {{p}}, [sp, #{depth - offset}]")
        while depth:
            move(min(depth, _STACK_STEP))
            depth -= min(depth, _STACK_STEP)
        if not self.processor.is_armv6m:
            ops = [_wide(op) if op.kind == Kind.STORE else op for op in ops]
            lines = [line.replace("str ", "str.w ") for line in lines]
        return self._clear("\n".join(lines), *ops, registers=LOW if self.processor.is_armv6m else CORE)


class Thumb2(_Thumb):
    """ARMv7-M. An instruction that is changed gets 32 bits, so it can have any register and set no flag."""

    copy = Encoding(
        (_wide(DecodedInstruction(Kind.DATA, "move register, 32-bit", Alu.MOV, rd=D, rm=M)),),
        "mov.w {d}, {m}",
        {D: CORE, M: CORE},
    )

    def rewritten(self, op: DecodedInstruction, needs_flags: bool) -> Encoding | None:
        if self._is_fixed(op) or op.rm == SP or (op.rd == SP and op.kind != Kind.STORE):
            return None
        allowed = self._free(op, CORE)
        if Trait.WRITEBACK in op.traits:
            allowed = {D: CORE & ~bits([op.rn or 0]), N: bits([op.rn or 0])}
        sets_flags = bool(flags_set_by(op)) and (needs_flags or op.rd is None)
        if op.is_wide:
            wide = with_roles(replace(op, traits=op.traits & ~Trait.SETS_FLAGS.when(not sets_flags)))
        elif op.kind == Kind.MULTIPLY and sets_flags:
            return None
        elif _is_negation(op):
            wide = _widened(replace(op, operation=Alu.RSB, rd=D, rn=M, rm=None), sets_flags)
            return Encoding((wide,), (text_of(wide) or "").replace("{n}", "{m}"), allowed)
        else:
            wide = _widened(with_roles(op), sets_flags)
        return Encoding((wide,), text_of(wide), allowed)

    def with_symbol(self, op: DecodedInstruction, line: Line) -> Encoding | None:
        if op.rd is None or not (CORE >> op.rd) & 1 or op.rn is not None:
            return None
        if op.form == "load literal" and op.width == 4:
            return self._with_symbol(_wide(op), "ldr.w", line, CORE)
        return self._with_symbol(op, line.mnemonic, line, CORE) if line.mnemonic in ("movw", "movt") else None

    def singly(self, op: DecodedInstruction) -> list[DecodedInstruction]:
        registers = [number or 0 for number in transferred(op)]
        is_single = len(registers) < 2 and op.kind != Kind.STORE_MULTIPLE
        if is_single or op.rn is None or uses_fpu(op):
            return []
        loads, steps = op.kind in LOADS, Trait.WRITEBACK in op.traits
        step = op.immediate
        if op.kind in MULTIPLE_TRANSFERS:
            step = 4 * len(registers) * (-1 if Trait.NEGATE in op.traits else 1)
        returns = [_stacking(True, PC)] if PC in registers else []
        if returns and not (op.rn == SP and steps and step > 0):
            return []
        if returns:
            registers, step = registers[:-1], step - 4
        first = 0 if steps or Trait.POST_INDEX in op.traits else step
        singles = []
        for index, register in enumerate(registers):
            offset = first + 4 * index
            load_form = "load word, 12-bit offset" if offset >= 0 else "load immediate, 32-bit"
            kind, form = (Kind.LOAD, load_form) if loads else (Kind.STORE, "store immediate")
            singles.append(
                _wide(DecodedInstruction(kind, form, rd=register, rn=op.rn, immediate=offset, width=4))
            )
        if first < -255:
            return []
        singles.sort(key=lambda single: loads and single.rd == op.rn)  # the base must last
        stepping = [_wide(replace(stack_step(step), rd=op.rn, rn=op.rn))] if steps else []
        return singles + stepping + returns if Trait.POST_INDEX in op.traits else stepping + singles

    def after_public_stores(self, op: DecodedInstruction, store: Encoding) -> list[Encoding]:
        """Where a compiler spills, no register is free. But the stack pointer can be stored as a word."""
        if not store.text:
            return []
        dummy = _wide(replace(store.ops[0], rd=P, traits=Trait.NONE))
        text = store.text
        if Trait.WRITEBACK in op.traits:
            dummy = replace(
                dummy, form="store immediate", immediate=0 if Trait.POST_INDEX in op.traits else op.immediate
            )
            text = (text_of(dummy) or "").replace("{offset}", str(dummy.immediate))
        publics = CORE | bits([SP] if op.width == 4 and op.rm is None else [])
        text = f"{text.replace('{d}', '{p}')}\n{store.text}"
        return [Encoding((dummy, *store.ops), text, {**store.allowed, P: publics}, clears=1)]

    def clears(self) -> list[Encoding]:
        # A shift by 32 gives zero, so this goes through both operand latches and the shifter unchanged.
        through = DecodedInstruction(
            Kind.DATA, "alu register", Alu.ORR, rn=P, rm=P, shift=Shift.LSR, amount=32
        )
        zero = DecodedInstruction(Kind.DATA, "move immediate, 32-bit", Alu.MOV, rd=D)
        compare = DecodedInstruction(Kind.DATA, "alu immediate", Alu.SUB, Trait.SETS_FLAGS, rn=SP)
        wide = {
            "orr.w {d}, {p}, {p}, lsr #32": replace(through, rd=D),
            "orr.w {p}, {p}, {p}, lsr #32": replace(through, rd=P),
            "mov.w {d}, #0": zero,
            "cmp.w sp, #0": compare,
            "ldr.w {d}, [pc, #0]": _LOAD_CODE,
        }
        parked = _wide(DecodedInstruction(Kind.DATA, "fpu move", Alu.MOV, rd=D, rm=P))
        return [
            *(self._clear(text, _wide(op), registers=CORE) for text, op in wide.items()),
            self._clear("str {p}, [sp, #-4]", _wide(_on_stack(False, P, -4)), registers=CORE | bits([SP])),
            self._clear("add sp, #0", replace(stack_step(0), reads=(SP, None, None)), registers=CORE),
            Encoding((parked,), "vmov {d}, {p}", {D: FPU, P: CORE}, clears=1),
        ]

    def dummy_load(self, offset: int) -> Encoding:
        load = _widened(_on_stack(True, D, offset), sets_flags=False)
        return self._clear(f"ldr.w {{d}}, [sp, #{offset}]", load, registers=CORE)


class Thumb1(_Thumb):
    """ARMv6-M, where nearly every instruction has two low registers and sets the flags."""

    copy = Encoding(
        (DecodedInstruction(Kind.DATA, "move register, 16-bit", Alu.MOV, rd=D, rm=M),),
        "mov {d}, {m}",
        {D: CORE, M: CORE},
    )

    def rewritten(self, op: DecodedInstruction, needs_flags: bool) -> Encoding | None:
        if self._is_fixed(op) or op.rd == SP or op.form == "add zero, 16-bit":
            return None
        tied = _tied_role(op)
        has_high_registers = op.kind == Kind.DATA and op.rm is not None and not flags_set_by(op)
        allowed = self._free(op, CORE if has_high_registers else LOW)
        general = with_roles(replace(op, rn=None) if op.operation == Alu.MVN else op)
        return Encoding(
            (replace(general, reads=(None, None, None)),), text_of(op, tied is not None), allowed, tied
        )

    def with_symbol(self, op: DecodedInstruction, line: Line) -> Encoding | None:
        return self._with_symbol(op, "ldr", line, LOW) if op.form == "load literal" else None

    def singly(self, op: DecodedInstruction) -> list[DecodedInstruction]:
        registers = [number or 0 for number in transferred(op)]
        if len(registers) < 2:
            return []
        if Trait.WRITEBACK in op.traits:
            order = registers[::-1] if Trait.NEGATE in op.traits else registers
            return [replace(op, immediate=1 << register) for register in order]
        singles = [replace(_on_stack(True, at, 4 * index), rn=op.rn) for index, at in enumerate(registers)]
        return sorted(singles, key=lambda single: single.rd == op.rn)

    def wipes(self, offsets: Sequence[int]) -> list[Encoding]:
        """A store puts the old word on an operand latch, so it may take two to keep the old words apart."""
        return [self.wipe(offsets), self.wipe([*offsets, *offsets])]

    def after_public_stores(self, op: DecodedInstruction, store: Encoding) -> list[Encoding]:
        """The first store puts the old word on an operand latch. A second keeps it from the new one there."""
        text = store.text or (self.plainly(op) or "").replace("{", "{{").replace("}", "}}")
        if store.text:
            dummies, first = [replace(store.ops[0], rd=P)], store.text.replace("{d}", "{p}")
        elif op.kind not in MULTIPLE_TRANSFERS:
            return []
        elif op.rn == SP:
            dummies, first = [_stacking(False, P), stack_step(4)], "push {{{p}}}\nadd sp, #4"
        else:
            dummies, first = (
                [replace(_on_stack(False, P, 0), rn=op.rn)],
                f"str {{p}}, [{self.names[op.rn or 0]}]",
            )
        allowed = {**store.allowed, P: LOW}
        return [
            Encoding(
                (*dummies * count, *store.ops),
                "\n".join([first] * count + [text]),
                allowed,
                clears=count * len(dummies),
            )
            for count in (1, 2)
        ]

    def clears(self) -> list[Encoding]:
        def data(form: str, operation: Alu, **fields: int) -> DecodedInstruction:
            return DecodedInstruction(Kind.DATA, form, operation, _NARROW_FLAGS, **fields)  # type: ignore[arg-type]

        shift = data("shift by immediate, 16-bit", Alu.MOV, rd=D, rm=P, shift=Shift.LSR, amount=1)
        compare = DecodedInstruction(Kind.DATA, "alu register", Alu.SUB, Trait.SETS_FLAGS, rn=P, rm=P)
        push, pop, release = _stacking(False, P), _stacking(True, P), stack_step(4)
        return [
            self._clear("cmp {p}, {p}", compare, registers=CORE),
            self._clear("mov sp, sp", _KEEP_SP, registers=CORE),
            self._clear("add sp, #0", stack_step(0), registers=CORE),
            self._clear("mov {d}, sp", replace(_KEEP_SP, rd=D), registers=CORE),
            self._clear("movs {d}, #0", data("move immediate, 16-bit", Alu.MOV, rd=D), registers=LOW),
            self._clear("lsrs {d}, {p}, #1", shift, registers=LOW),
            self._clear("ldr {d}, [pc, #0]", _LOAD_CODE, registers=LOW),
            self._clear("push {{{p}}}\nadd sp, #4", push, release, registers=LOW | bits([LR])),
            self._clear("push {{{p}}}\npop {{{p}}}", push, pop, registers=LOW),
            self._clear(
                "push {{{p}}}\nlsrs {p}, {p}, #1\npop {{{p}}}", push, replace(shift, rd=P), pop, registers=LOW
            ),
        ]

    def dummy_load(self, offset: int) -> Encoding:
        return self._clear(f"ldr {{d}}, [sp, #{offset}]", _on_stack(True, D, offset), registers=LOW)
