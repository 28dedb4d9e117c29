"""The interpreters are separate, so each must know every kind of instruction, or refuse it."""

from dataclasses import replace

import pytest
from helpers import SHARES_IN_REGISTERS

from masklab import capture
from masklab.capture import _engine
from masklab.core.isa.cortex_m import ARMV7M
from masklab.core.isa.instruction import JUMPS, TRANSFERS, Alu, DecodedInstruction, Kind, Shift, Trait
from masklab.core.symbolic.calls import search
from masklab.core.symbolic.device import MemoryPlace, State
from masklab.core.symbolic.instructions import ThumbOrRv32
from masklab.core.symbolic.memory import Memory
from masklab.core.symbolic.solving import Budget, Model
from masklab.core.symbolic.walker import Stop, Walker
from masklab.core.symbolic.words import Shape, is_secret
from masklab.masking.proof.expressions.arithmetic import Arithmetic
from masklab.masking.proof.machine.alu import Unsupported
from masklab.masking.proof.machine.inputs import TermInputs, free_witnesses
from masklab.masking.proof.machine.paths import Lister, paths_of
from masklab.masking.proof.machine.symbolic_cpu import SymbolicCpu

#: The registers of every example. The first two hold secrets, and the result's is public until written.
FIRST, SECOND, RESULT = 4, 5, 2
DATA_OPERATIONS = [*(operation for operation in Alu if operation <= Alu.RSB), Alu.LESS]
#: Each kind and operation whose result depends on its operands.
COMPUTING = [
    *((Kind.DATA, operation) for operation in DATA_OPERATIONS),
    *((Kind.SCALAR, operation) for operation in Alu if operation not in DATA_OPERATIONS),
    *((kind, None) for kind in (Kind.EXTRACT, Kind.INSERT, Kind.REVERSE, Kind.MULTIPLY, Kind.MOVE_PAIR)),
]
OTHER_KINDS = (
    TRANSFERS
    | JUMPS
    | {Kind.MOVE_TOP, Kind.IF_THEN, Kind.READ_STATUS, Kind.WRITE_STATUS, Kind.CLEAR_EXCLUSIVE, Kind.NOTHING}
)
#: Stands for a kind that was added to the enum, and to no interpreter.
NEW_KIND = max(Kind) + 1


def on_secrets(kind, operation):
    op = DecodedInstruction(kind, "alu register", operation, rd=RESULT, rn=FIRST, rm=SECOND, width=8)
    if operation in (Alu.MUL_LONG, Alu.MLA_LONG, Alu.UMAAL):
        return replace(op, traits=Trait.DUAL, ra=3)
    return op


def on_public_values(kind):
    """Register 0 holds the address of the output buffer."""
    traits = Trait.BRANCHES if kind in JUMPS else Trait.NONE
    return DecodedInstruction(kind, "no operands", traits=traits, rd=RESULT, rn=0, immediate=4, width=4)


@pytest.fixture
def execution(asm_target):
    image = asm_target(f"{SHARES_IN_REGISTERS}; nop; MASKLAB_END", shares=2)
    return capture.single_step(capture.Simulator(image))


def test_the_enums_have_exactly_the_names_of_the_engine():
    for enum, names in ((Kind, _engine.KINDS), (Alu, _engine.OPERATIONS), (Shift, _engine.SHIFTS)):
        assert sorted(enum.__members__) == sorted(names.split())


def test_every_kind_has_an_example():
    assert {kind for kind, _ in COMPUTING} | OTHER_KINDS == set(Kind)


def test_symbolic_execution_follows_every_kind_and_refuses_a_new_one(execution):
    def result_of(op):
        semantics = ThumbOrRv32(ARMV7M, lambda address: (op, 4))
        device = replace(execution.device, instruction_set=semantics)
        walker = Walker(device, Budget(10_000))
        walker.memory = Memory(device, 0, {}, walker.usage)
        state = State(device, (), Model(semantics.words))
        for number in (FIRST, SECOND):
            state.registers[number] = semantics.words.anything(Shape(0, 0xFFFF_FFFF, 0xFFFF_FFFF))
        semantics.step(walker, state)
        return state.registers[RESULT]

    for kind, operation in COMPUTING:
        assert is_secret(result_of(on_secrets(kind, operation))), (kind, operation)
    for kind in OTHER_KINDS:
        result_of(on_public_values(kind))
    for unknown in (on_secrets(NEW_KIND, None), on_secrets(Kind.DATA, Alu.CLZ)):
        with pytest.raises(Stop, match="no rule"):
            result_of(unknown)


def test_the_verifier_keeps_each_result_shared(execution):
    device = execution.device
    (path,) = paths_of(next(search(Lister(device, Budget(10_000)))), device)
    last = max(index for index, step in enumerate(path.steps) if step.recorded)

    def is_result_shared(op):
        terms = Arithmetic()
        cpu = SymbolicCpu(execution, path, terms, TermInputs(terms, free_witnesses(device), {}, (), ()))
        for step in path.steps[:last]:
            cpu.run(step)
        assert cpu._is_shared(FIRST) and cpu._is_shared(SECOND) and not cpu._is_shared(RESULT)
        cpu.run(path.steps[last]._replace(op=op, place=MemoryPlace(device.registers[0])))
        return cpu._is_shared(RESULT)

    for kind, operation in COMPUTING:
        assert is_result_shared(on_secrets(kind, operation)), (kind, operation)
    for kind in OTHER_KINDS:
        is_result_shared(on_public_values(kind))
    for unknown in (on_public_values(NEW_KIND), on_secrets(Kind.DATA, Alu.CLZ)):
        with pytest.raises(Unsupported, match="the verifier lacks this"):
            is_result_shared(unknown)
