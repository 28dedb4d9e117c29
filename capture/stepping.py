"""Following one call on the simulated board, an instruction at a time."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cache

from ..core.errors import MasklabError
from ..core.execution import Execution, Secret, Step
from ..core.instruction import LR, PC
from ..firmware import Image
from .board import Snapshot
from .lockstep import Mark, load_program, window_marks
from .operation import Calls, Operation
from .plans import Plan
from .recording import choose_operation
from .seeds import Stream, generator
from .simulator import Simulator

MAX_STEPS = 300_000
_ENTRIES = Mark.KEY_SCHEDULE | Mark.OPERATION


def single_step(
    bench: Simulator,
    *,
    window: str | None = None,
    decrypt: bool = False,
    ad_bytes: int | None = None,
    message_bytes: int | None = None,
) -> Execution:
    """The instructions of one call, key schedule included, for `masking.verify`. A tag is the right one."""
    image = bench.image
    if not isinstance(bench, Simulator):
        raise MasklabError("only a Simulator can be stepped")
    if image.stock:
        raise MasklabError(f"{image.name} does not say where its shares are; give its source files instead")
    operation, vary = choose_operation(bench, window, decrypt, False, None, ad_bytes, message_bytes)
    values = Plan("random", image, operation, 1, vary=vary).draw(0, 1).values
    calls = Calls.protect(values, image.layout, generator(1, Stream.MASKS))
    bench._rehearse(operation, calls)  # code that crashes or never ends gets its usual message

    program, board = load_program(image), bench._boot()
    target, first = bench._target(board), list[Snapshot]()
    target.send(calls)
    entries = {address for address, marks in program.marks.items() if marks & _ENTRIES}
    for address in entries:
        board.watch(address, first.append)
    states = board.log(entries, bench._snapshot(operation).registers[LR] & ~1, MAX_STEPS)
    with suppress(MasklabError):  # the halted board cannot acknowledge
        target.execute(operation)
    if len(states) >= MAX_STEPS:
        raise MasklabError(f"the call runs {MAX_STEPS:,} instructions or more, which is too many to follow")
    memory = {program.start: program.flash, image.platform.ram.start: first[0].ram}
    return Execution(
        image.title,
        str(operation.window),
        bench.model,
        bench.rules,
        list(_steps(image, operation, states[:-1])),
        memory,
        list(_secrets(image, calls)),
        image.buffer("random"),
        program.instruction,
    )


def _secrets(image: Image, calls: Calls) -> Iterator[Secret]:
    layout = image.layout
    for name, rows in calls.values.items():
        start, stride = image.buffer(name).start, getattr(layout, name)
        for block in range(layout.blocks if name == "input" else 1):
            shares = (start + (block * layout.shares + share) * stride for share in range(layout.shares))
            yield Secret(None if block else name, rows.shape[1], tuple(shares))


def _steps(image: Image, operation: Operation, states: list[tuple[int, ...]]) -> Iterator[Step]:
    """Opens and closes the window as the lock-step engine does."""
    program, (opening, closing, first, last) = load_program(image), window_marks(image, operation)
    decode = cache(program.decode)
    recorded, rounds, conditional = False, 0, set[int]()
    for registers in states:
        address = registers[PC]
        marks, (op, size) = program.marks.get(address, 0), decode(address)
        assert op, "the rehearsal ran every instruction"
        recorded = bool(marks & opening) or (recorded and not marks & closing)
        if marks & Mark.ROUND:
            rounds += 1
            recorded = first <= rounds <= last if first else recorded
        if op.kind == "IF_THEN":
            following = address + size
            for _ in range(op.block_length):
                conditional.add(following)
                following += decode(following)[1]
        round = image.round_after(rounds)
        state = (*registers[:PC], address + 4, *registers[PC + 1 :])
        yield Step(address, op, state, address in conditional, recorded, round, bool(marks & Mark.PUBLIC))
