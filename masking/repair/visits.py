"""The program as it runs: each visit to each block, with the samples of the words that it handles."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from ...core.isa.dataflow import dataflow
from ...core.isa.instruction import LR, SP, STORES, TRANSFERS
from ...core.leakage.effects import Signal
from ...core.symbolic.calls import QUICK, survey
from ...core.symbolic.device import Step
from ...core.symbolic.execution import MAX_STEPS, Execution
from ...core.symbolic.solving import Budget
from ..proof.expressions.arithmetic import Arithmetic
from ..proof.expressions.terms import Term
from ..proof.machine.alu import Unsupported
from ..proof.machine.inputs import free_witnesses
from ..proof.machine.observer import NOTHING, Held, Observer
from ..proof.machine.paths import CallPath, Lister, paths_of
from ..proof.machine.symbolic_cpu import SymbolicCpu
from .program import Block, Program, Statement
from .samples import SampledInputs, Samples

#: What a word is to its instruction, and which of several it is. The flags go by their letters.
WordName: TypeAlias = tuple[str, int]
_NAMES = {
    Signal.RESULT: "result",
    Signal.SHIFTED: "input",
    Signal.ALU_INPUT: "input",
    Signal.ADDRESS: "address",
    Signal.LOADED: "bus",
    Signal.STORED: "bus",
    Signal.STORE_DATA: "data",
    Signal.WRITTEN: "received",
}
#: So far above the stack pointer, every processor can load a word with one instruction.
STACK_REACH = 1020


class Done(NamedTuple):
    """One run of one instruction.

    Attributes:
        rows: The row in the samples of each word that is not public.
        touches_device: Whether it loaded or stored something that is neither RAM nor flash.
        public_slots: If it is the first with this stack pointer, the offsets from that of public words.
    """

    rows: dict[WordName, int]
    touches_device: bool = False
    public_slots: frozenset[int] | None = None


@dataclass(eq=False)
class Visit:
    """One run of a block. It is number `index` on its `path`.

    Attributes:
        registers: The row of each register that is not public as it begins.
        callers: The registers that then still hold what the caller had in them, which may be anything.
        stale_slots: If it returns from the whole call, how far below the stack pointer shares were left.
    """

    block: Block
    is_recorded: bool
    path: list["Visit"] = field(repr=False)
    index: int
    registers: dict[int, int]
    callers: frozenset[int]
    done: list[Done] = field(default_factory=list)
    stale_slots: frozenset[int] | None = None


class _Recorder(Observer):
    """Notes the words of each instruction, in place of what a model makes of them."""

    def __init__(self, terms: Arithmetic, first_row: int) -> None:
        super().__init__((), terms)
        self._first_row = first_row
        self.begin()

    def begin(self) -> None:
        self.rows: dict[WordName, int] = {}
        self._results = self._addresses = 0

    def row_of(self, term: Term) -> int:
        return self._first_row + term.born

    def wants(self, signal: Signal) -> bool:
        return signal in _NAMES or signal == Signal.FLAGS

    def drive_operands(self, rules: str, a: Term | None, b: Term | None) -> None:
        pass

    def emit(
        self, signal: Signal, term: Term, replaced: Held = NOTHING, flag: str = "", rules: str = ""
    ) -> None:
        self._results += signal == Signal.RESULT
        self._addresses += signal == Signal.ADDRESS
        # A base register is written back before the first address, and so gets the number -1.
        number = 0 if flag or _NAMES.get(signal) == "input" else self._results + self._addresses - 1
        if term.shared and (name := flag or _NAMES.get(signal)):
            self.rows[name, number] = self.row_of(term)
        if signal == Signal.STORED and replaced.term.shared:
            self.rows["old", number] = self.row_of(replaced.term)


class _Call:
    """What one call of the program has of its caller's, and what it has put on the stack."""

    def __init__(self, step: Step, program: Program, stack: range) -> None:
        dialect, (link, top) = program.dialect, (step.registers[LR], step.registers[SP])
        self._return = link & ~1 if isinstance(link, int) else None
        self._frames = range(stack.start, top) if isinstance(top, int) else range(0)
        self.callers = frozenset(dialect.names) - {*dialect.arguments, SP, LR}
        self._saved, self._public, self._shares = set[int](), set[int](), set[int]()

    def has_ended_at(self, step: Step) -> bool:
        return step.address == self._return and step.registers[SP] == self._frames.stop

    def public_slots(self, step: Step) -> frozenset[int]:
        top = step.registers[SP]
        return frozenset(
            at - top for at in self._public if isinstance(top, int) and 0 <= at - top <= STACK_REACH
        )

    def stale_slots(self, step: Step) -> frozenset[int]:
        top = step.registers[SP]
        return frozenset(top - at for at in self._shares if isinstance(top, int) and at < top)

    def note(self, step: Step, rows: dict[WordName, int]) -> None:
        op, restored = step.op, set[int]()
        if op.kind in TRANSFERS and step.place and isinstance(step.place.address, int):
            for number, (register, address) in enumerate(step.transfers()):
                word = address & ~3
                if op.kind not in STORES:
                    restored |= {register} if word in self._saved and register is not None else set()
                elif word in self._frames:
                    for kind in (self._saved, self._public, self._shares):
                        kind.discard(word)
                    if ("bus", number) in rows:
                        self._shares.add(word)
                    elif (op.width or 4) == 4:
                        (self._saved if register in self.callers else self._public).add(word)
        if restored or not self.callers.isdisjoint(dataflow(op).writes):
            self.callers = self.callers - set(dataflow(op).writes) | restored


def _covering(paths: Sequence[CallPath]) -> list[CallPath]:
    """Enough of the paths to take every branch that any of them takes."""
    chosen, seen, steps = [], set[tuple[int, int, bool]](), 0
    for path in sorted(paths, key=lambda path: -len(path.steps)):
        edges = {(a.address, b.address, b.recorded) for a, b in zip(path.steps, path.steps[1:], strict=False)}
        if not edges <= seen and steps < MAX_STEPS:
            chosen.append(path)
            seen |= edges
            steps += len(path.steps)
    return chosen


class Run:
    """`visits` has those of each block that any path reaches, and `samples` the words of all.

    Code that has no source gets a frozen block for each instruction. `strays` are the addresses inside a
    block that something jumps to.
    """

    def __init__(self, execution: Execution, program: Program) -> None:
        self._execution, self._program = execution, program
        self.visits: dict[Block, list[Visit]] = {}
        self.strays: set[int] = set()
        self._foreign: dict[int, Block] = {}
        self._own = {at for each in program.statements.values() for at in range(each.address, each.end, 2)}
        device = execution.device
        found = survey(Lister(device, Budget(2 * MAX_STEPS)), QUICK)
        witnesses, sampled = free_witnesses(device), list[tuple[Arithmetic, SampledInputs]]()
        for path in _covering([path for call in found.calls for path in paths_of(call, device, found)]):
            terms = Arithmetic()
            inputs = SampledInputs(terms, witnesses)
            recorder = _Recorder(terms, first_row=sum(len(earlier.made) for earlier, _ in sampled))
            self._follow(path, SymbolicCpu(execution, path, terms, inputs, recorder), recorder)
            sampled.append((terms, inputs))
        self.samples = Samples(sampled, witnesses)

    def _block_at(self, step: Step) -> Block:
        if block := self._program.blocks.get(step.address):
            return block
        if step.address in self._own:
            self.strays.add(step.address)
        if step.address not in self._foreign:
            statement = Statement(None, step.address, step.address, (step.op,))
            self._foreign[step.address] = block = Block([statement], is_frozen=True)
            block.live_in = statement.live_before(0)
        return self._foreign[step.address]

    def _touches_device(self, step: Step) -> bool:
        device, address = self._execution.device, step.place and step.place.address
        return isinstance(address, int) and address not in device.ram and address not in device.flash

    def _follow(self, path: CallPath, machine: SymbolicCpu, recorder: _Recorder) -> None:
        visits, call, left, earlier = list[Visit](), None, 0, None
        for step in path.steps:
            is_first = not left or (
                step.address in self._program.blocks and len(visits[-1].block.statements) == 1
            )
            if is_first:
                if call and earlier and call.has_ended_at(step):
                    visits[-1].stale_slots, call = call.stale_slots(earlier), None
                block = self._block_at(step)
                if block.file and not call:
                    call = _Call(step, self._program, self._execution.device.stack)
                registers = {at: recorder.row_of(term) for at, term in machine.shares_in_registers.items()}
                callers = call.callers if call else frozenset()
                visits.append(Visit(block, step.recorded, visits, len(visits), registers, callers))
                left = sum(len(statement.ops) for statement in block.statements)
            recorder.begin()
            try:
                machine.run(step)
            except Unsupported:
                break
            has_new_stack = is_first or (earlier and earlier.registers[SP] != step.registers[SP])
            slots = call.public_slots(step) if call and has_new_stack else None
            visits[-1].done.append(Done(recorder.rows, self._touches_device(step), slots))
            if call:
                call.note(step, recorder.rows)
            left, earlier = left - 1, step
        if left:
            visits.pop()
        for visit in visits:
            self.visits.setdefault(visit.block, []).append(visit)
