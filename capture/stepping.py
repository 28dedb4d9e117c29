"""Setting a firmware up to be followed an instruction at a time."""

from collections.abc import Iterator

from ..core.errors import MasklabError
from ..core.symbolic.execution import MAX_STEPS, Execution, Secret
from ..firmware import Image
from ._engine import LANE_STEP
from .engine.harness_runner import HarnessRunner
from .inputs.calls import Calls, Operation
from .inputs.plans import Plan
from .inputs.seeds import Stream, generator
from .recording import choose_operation
from .simulator.bench import Simulator
from .symbolic.harness import device_of


def single_step(
    bench: Simulator,
    *,
    window: str | None = None,
    decrypt: bool = False,
    ad_bytes: int | None = None,
    message_bytes: int | None = None,
) -> Execution:
    """The code of one operation, key schedule included, for `masking.verify` to follow."""
    image = bench.image
    if not isinstance(bench, Simulator):
        raise MasklabError("only a Simulator can be stepped")
    if image.external:
        raise MasklabError(f"{image.name} does not say where its shares are; give its source files instead")
    image.platform.require_model()
    operation, vary = choose_operation(bench, window, decrypt, False, None, ad_bytes, message_bytes)
    values = Plan("random", image, operation, 1, vary=vary).draw(0, LANE_STEP).values
    calls = Calls.split_into_shares(values, image.layout, generator(1, Stream.MASKS))
    bench.device.cross_check(operation, calls)  # code that crashes or never ends gets its usual message
    return Execution(
        image.title,
        str(operation.window),
        bench.model,
        bench.rules,
        device_of(image, bench.device.snapshot(operation), operation),
        list(_secrets(image, calls)),
        image.buffer("random"),
        image.round_after,
        _is_too_long(bench, operation, calls[[0] * LANE_STEP]),
    )


def _is_too_long(bench: Simulator, operation: Operation, calls: Calls) -> bool:
    engine = HarnessRunner(
        bench.image, bench.device.snapshot(operation), operation, LANE_STEP, step_limit=MAX_STEPS
    )
    engine.load(calls)
    try:
        engine.run()
    except MasklabError:  # the rehearsal met every other fault
        return True
    return False


def _secrets(image: Image, calls: Calls) -> Iterator[Secret]:
    layout = image.layout
    for name, rows in calls.values.items():
        start, stride = image.buffer(name).start, getattr(layout, name)
        for block in range(layout.blocks if name == "input" else 1):
            shares = (start + (block * layout.shares + share) * stride for share in range(layout.shares))
            yield Secret(None if block else name, rows.shape[1], tuple(shares))
