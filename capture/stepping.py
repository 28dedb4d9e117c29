"""`single_step`: setting firmware up to be followed an instruction at a time."""

from ..core.activity import activity
from ..core.errors import MasklabError
from ..core.symbolic.execution import MAX_STEPS, Execution
from ._engine import LANE_STEP
from .engine.harness_runner import HarnessRunner
from .inputs.calls import Calls, Operation
from .recording import CallOptions
from .simulator.bench import Simulator
from .symbolic.harness import arbitrary_calls, device_of


def single_step(
    bench: Simulator,
    *,
    window: str | None = None,
    decrypt: bool = False,
    ad_bytes: int | None = None,
    message_bytes: int | None = None,
    all_rules: bool = False,
) -> Execution:
    """Prepare one operation, with its key schedule, for `masking.verify` to follow.

    Args:
        bench: A `Simulator`. Its leakage model and operand rules are those of the proof.
        window: The part of the work that is checked, as for `record`.
        decrypt: Whether to decrypt.
        ad_bytes: The length of an AEAD's associated data, by default 16.
        message_bytes: The length of an AEAD's message, by default 16.
        all_rules: Whether the proof is for every set of operand rules that the processor has, at once.

    Returns:
        The code, its starting state, and the places of its shares and randomness.

    Raises:
        MasklabError: If the bench is a board, the image is external firmware or has no leakage model,
            an argument does not suit it, or the code crashes.
    """
    if not isinstance(bench, Simulator):
        raise MasklabError("only a Simulator can be stepped")
    image = bench.image
    if image.external:
        raise MasklabError(f"{image.name} does not say where its shares are; give its source files instead")
    image.platform.require_model()
    options = CallOptions(window=window, decrypt=decrypt, ad_bytes=ad_bytes, message_bytes=message_bytes)
    operation = options.operation_for(image)
    signature = image.layout.signature
    calls = arbitrary_calls(image, operation, LANE_STEP)
    with activity(f"Running {image.title} once"):
        bench.device.cross_check(operation, calls)  # code that crashes or never ends gets its usual message
        return Execution(
            title=image.title,
            window=str(operation.window),
            model=bench.model,
            rules="all" if all_rules else bench.rules,
            checked_rules=tuple(image.platform.processor.rules) if all_rules else (bench.rules,),
            chip=bench.device.chip,
            effects=bench.device.effects,
            device=device_of(image, bench.device.snapshot(operation), operation),
            signature=signature,
            random=image.random_bytes,
            is_layout_unchecked=bool(image.function and not image.function.reference),
            round_after=image.round_after,
            is_too_long=_is_too_long(bench, operation, calls.first_repeated(LANE_STEP)),
        )


def _is_too_long(bench: Simulator, operation: Operation, calls: Calls) -> bool:
    runner = HarnessRunner(
        bench.image, bench.device.snapshot(operation), operation, LANE_STEP, step_limit=MAX_STEPS
    )
    runner.load(calls)
    try:
        runner.run()
    except MasklabError:  # the cross-check has met every other fault
        return True
    return False
