"""`record`, `campaign` and `replay`: capturing traces on a bench."""

import os
import shutil
import tempfile
import weakref
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ..core.ciphers import Aead
from ..core.errors import MasklabError
from ..core.formats.traceset import TraceSet
from ..core.formats.traceset_writer import TraceSetWriter
from ..core.parsing import choose, parse_count, parse_hex
from ..core.traces.source import Batch, Progress, TraceSource
from ..firmware import Image
from ..firmware.cache import cache_folder
from .bench import Bench
from .inputs.calls import Operation
from .inputs.function_plan import FUNCTION_PLANS, FunctionPlan
from .inputs.plan_base import WITHOUT_CLASSES, InputPlan
from .inputs.plans import PLANS, VARIED, Plan
from .inputs.schedule import Schedule
from .inputs.seeds import choose_seed, seed_of_run
from .resuming import require_same_inputs, require_same_settings
from .simulator.bench import Simulator
from .stored_capture import Kept
from .twin.like import LikeTraces

DEFAULT_AEAD_BYTES = 16
#: How many fixed values a simulated campaign tries for each plan. See `campaign`.
_FIXED_VALUES = 3


@dataclass(frozen=True, kw_only=True)
class CallOptions:
    """The keywords of `record`, `campaign` and `single_step` that say what each call does. See `record`."""

    window: str | None = None
    decrypt: bool = False
    masks_off: bool = False
    vary: str | None = None
    ad_bytes: int | None = None
    message_bytes: int | None = None

    def operation_for(self, image: Image) -> Operation:
        """The operation that these options ask of an image, with the defaults filled in and checked."""
        is_aead = bool(image.layout.tag)
        vary = None if image.function else self.vary
        if not is_aead and (vary, self.ad_bytes, self.message_bytes) != (None, None, None):
            raise MasklabError(
                f"{image.name} is no AEAD, so `vary=`, `ad_bytes=` and `message_bytes=` do not apply"
            )
        default_bytes = DEFAULT_AEAD_BYTES if is_aead else 0
        return Operation(
            window=image.window_named(self.window),
            decrypt=self.decrypt,
            masks_off=self.masks_off,
            ad_bytes=default_bytes if self.ad_bytes is None else self.ad_bytes,
            message_bytes=default_bytes if self.message_bytes is None else self.message_bytes,
        ).check(image)

    def vary_for(self, image: Image) -> str | None:
        """What an AEAD varies, the one secret that a described function varies, or None."""
        if image.function and self.vary:
            return choose(self.vary, image.function.signature.secrets, "secret to vary")
        return choose(self.vary or "nonce", VARIED, "thing to vary") if image.layout.tag else None


def _require_bench(bench: object) -> None:
    if not isinstance(bench, Bench):
        raise MasklabError(
            "`bench=` must be a capture.Simulator or a capture.ChipWhisperer, made from an image"
        )


def _plan_name(name: str, image: Image) -> str:
    return choose(name, FUNCTION_PLANS if image.function else PLANS, "plan")


def _plan(
    name: str,
    image: Image,
    operation: Operation,
    seed: int,
    *,
    vary: str | None,
    key: bytes | str | None,
    fixed: bytes | str | None,
    arguments: Mapping[str, Any] | None,
    choice: int = 0,
) -> InputPlan:
    """A plan from a user's arguments, which it parses and checks."""
    signature = image.layout.described
    name = _plan_name(name, image)
    if name in WITHOUT_CLASSES and fixed is not None:
        raise MasklabError(f"the plan {name} has no fixed class; drop `fixed=` or choose another plan")
    fixed = None if fixed is None else parse_hex(fixed, "the fixed value")
    if signature:
        if key is not None:
            raise MasklabError(f"`key=` does not apply: give the values of {image.title} with `arguments=`")
        if name == "random" and vary:
            raise MasklabError(
                "the plan random varies every argument; drop `vary=`, or hold some with `arguments=`"
            )
        given = signature.parse(arguments or {})
        return FunctionPlan(name, signature, seed, vary=vary, given=given, fixed=fixed, choice=choice)
    if arguments:
        raise MasklabError(f"`arguments=` is for a described function, and {image.title} is none")
    key = None if key is None else parse_hex(key, "the key", image.layout.key)
    plan = Plan(name, image, operation, seed, vary=vary, key=key, fixed=fixed, choice=choice)
    parse_hex(plan.fixed, "the fixed value", plan.fixed_bytes)  # only the plan knows the right length
    return plan


def record(
    bench: Bench,
    *,
    n: int | str,
    plan: str = "random",
    key: bytes | str | None = None,
    fixed: bytes | str | None = None,
    arguments: Mapping[str, Any] | None = None,
    window: str | None = None,
    decrypt: bool = False,
    vary: str | None = None,
    ad_bytes: int | None = None,
    message_bytes: int | None = None,
    masks_off: bool = False,
    seed: int | None = None,
    out: str | os.PathLike[str] | None = None,
    resume: bool = False,
    jobs: int | None = None,
    progress: Progress | None = None,
    watch: Callable[[Batch], None] | None = None,
) -> TraceSource:
    """Capture `n` traces: lazily, or into a trace set on disk.

    Under a plan with two classes, each trace's class is drawn at random. Bytes may be given as hex.

    Args:
        bench: A `Simulator` or a `ChipWhisperer`.
        n: The number of traces, such as `100_000` or `"100k"`.
        plan: How inputs are chosen: `random`, `fixed-vs-random`, `semi-fixed` or `fixed-vs-random-key`.
            A described function has the first two, and `random-secrets`, which holds its public arguments.
        key: The key. By default `random` draws one from the seed, and the other plans use a constant.
        fixed: The fixed class's input, or its key under `fixed-vs-random-key`, or its middle state under
            `semi-fixed`, or the bytes of a described function's varied secrets. By default it is a constant.
        arguments: For a described function, values by name, as for `Bench.call`. They are constant or, if
            the classes differ in them, the fixed class's.
        window: The part of the work that is recorded: `cipher`, `key-schedule`, `all`, `rounds:A-B` or
            `function:NAME`. By default it is the window that the image was built with.
        decrypt: Whether to decrypt.
        vary: What an AEAD varies: `nonce` (the default), `ad` or `message`. For a described function,
            the one secret in which the classes differ. By default all do.
        ad_bytes: The length of an AEAD's associated data, by default 16.
        message_bytes: The length of an AEAD's message, by default 16.
        masks_off: Whether to make every mask and random word zero.
        seed: Repeats an earlier capture. By default a fresh one is drawn and noted in the result's `meta`,
            and a board takes its masks from the operating system.
        out: A new or empty folder for the trace set. Without it, the simulator makes traces as they are
            read. A board cannot make a trace again, so its traces then go to a temporary set.
        resume: Whether to continue a set that is already in `out`, until it has `n` traces.
        jobs: The number of threads that fill a set, by default one for each core.
        progress: Called with the number of traces stored so far, and the total.
        watch: Called with each batch of a set once it is stored, beginning with any that were there before.

    Returns:
        The traces, with their inputs, outputs, keys and any classes, or a described function's arguments.

    Raises:
        MasklabError: If an argument does not suit the firmware, the code crashes or gives a wrong output,
            the board fails, or the set in `out` was captured with other settings.

    >>> from masklab import capture, firmware
    >>> traces = record(capture.Simulator(firmware.build("aes128")), plan="fixed-vs-random", n="1k", seed=1)
    >>> traces.read(0, 10).inputs.shape
    (10, 16)
    """
    _require_bench(bench)
    image = bench.image
    count = parse_count(n)
    options = CallOptions(
        window=window,
        decrypt=decrypt,
        masks_off=masks_off,
        vary=vary,
        ad_bytes=ad_bytes,
        message_bytes=message_bytes,
    )
    operation = options.operation_for(image)
    vary = options.vary_for(image)

    def schedule_for(chosen_seed: int | None) -> Schedule:
        chosen = _plan(
            plan,
            image,
            operation,
            choose_seed(chosen_seed),
            vary=vary,
            key=key,
            fixed=fixed,
            arguments=arguments,
        )
        return Schedule(image, operation, chosen, secret_masks=bench.device.is_physical and seed is None)

    if out is None and resume:
        raise MasklabError("only a stored set can be resumed; give its folder as `out`")
    if out is None and not bench.device.is_physical:
        return bench.trace_source(schedule_for(seed), count, check_all=image.variant is None)
    if out is not None:
        with TraceSetWriter(out, resume) as writer:
            schedule = schedule_for((writer.earlier or {}).get("seed") if seed is None else seed)
            return _store(bench, schedule, count, writer, jobs=jobs, progress=progress, watch=watch)
    folder = tempfile.mkdtemp(prefix="traces-", dir=cache_folder())
    try:
        with TraceSetWriter(folder) as writer:
            source = bench.trace_source(schedule_for(seed), count, check_all=True)
            stored = writer.write(source, {}, jobs, progress, watch)
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise
    weakref.finalize(stored, shutil.rmtree, folder, ignore_errors=True)
    return Kept(stored, source)


def _store(
    bench: Bench,
    schedule: Schedule,
    count: int,
    writer: TraceSetWriter,
    *,
    jobs: int | None,
    progress: Progress | None,
    watch: Callable[[Batch], None] | None,
) -> TraceSet:
    """Fill a new set, or continue one after checking that it is the start of this capture."""
    earlier = writer.earlier
    if earlier:
        require_same_settings(writer.path, {**schedule.describe(), "bench": bench.device.describe()}, earlier)
        schedule = replace(schedule, secret_masks=earlier.get("masks") == "system")
    if writer.count:
        require_same_inputs(writer.path, schedule, count)
        if watch:
            for batch in TraceSet(writer.path).batches():
                watch(batch)
        if progress:
            progress(writer.count, count)
        if writer.count == count:
            return TraceSet(writer.path)
    source = bench.trace_source(schedule, count, check_all=True, earlier=earlier if writer.count else None)
    try:
        return writer.write(source, {"firmware.elf": bench.image.elf}, jobs, progress, watch)
    except MasklabError as error:
        if not writer.count:
            raise
        kept = f"{writer.count:,} traces are kept in {writer.path}, and `resume=True` continues them"
        raise MasklabError(f"{error}. {kept}", error.details) from error


def replay(
    bench: Simulator,
    like: TraceSource,
    *,
    key: bytes | str | None = None,
    seed: int | None = None,
    out: str | os.PathLike[str] | None = None,
    progress: Progress | None = None,
) -> TraceSource:
    """Simulate the inputs of other traces, row for row.

    With a fitted model the result also has their samples and their units, so that the two can be compared.
    Only the inputs of `like` are used, never its samples' values. Any masks are fresh ones.

    Args:
        bench: A `Simulator` with the firmware of those traces. With `noise=0` it gives the bare prediction.
        like: The traces, with their inputs.
        key: The key, if they lack it.
        seed: Repeats the masks and the noise of an earlier run.
        out: A new or empty folder for the trace set. Without it, traces are made as they are read.
        progress: Called with the number of traces stored so far, and the total.

    Returns:
        The simulated traces, with the data of `like`.

    Raises:
        MasklabError: If the traces lack their inputs or key, or the firmware gives other outputs than theirs.

    >>> from masklab import capture, firmware
    >>> bench = capture.Simulator(firmware.build("gift64"), noise=0)
    >>> first = capture.record(bench, n=10, seed=1)
    >>> bool((replay(bench, first).read().outputs == first.read().outputs).all())
    True
    """
    if not isinstance(bench, Simulator) or not isinstance(like, TraceSource):
        raise MasklabError("replay takes a Simulator, and then the traces whose inputs it is to simulate")
    source = LikeTraces(bench.device, like, key, choose_seed(seed))
    if out is None:
        return source
    with TraceSetWriter(out) as writer:
        return writer.write(source, {"firmware.elf": bench.image.elf}, 1, progress)


def campaign(
    bench: Bench,
    *,
    n: int | str,
    plan: str | None = None,
    key: bytes | str | None = None,
    fixed: Sequence[bytes | str] | bytes | str = (),
    arguments: Mapping[str, Any] | None = None,
    window: str | None = None,
    decrypt: bool = False,
    vary: str | None = None,
    ad_bytes: int | None = None,
    message_bytes: int | None = None,
    masks_off: bool = False,
    seed: int | None = None,
) -> list[TraceSource]:
    """The captures that a thorough TVLA needs, for `analysis.tvla` to take together.

    A fixed-vs-random test compares mean power. About one word in seven has exactly the mean Hamming weight,
    so as a fixed value it looks like random data, even in unprotected code. The simulator therefore runs each
    plan with three fixed values. A board is slow, and runs each with one. A described function's are an
    arbitrary value, the least and the greatest, each with other public values.

    On any bench, a test that finds nothing in these traces follows them up with other values and other paths.

    Args:
        bench: A `Simulator` or a `ChipWhisperer`.
        n: The number of traces in each capture.
        plan: The one plan to run. The default is `fixed-vs-random`, and also `fixed-vs-random-key` if the
            window may hold a key schedule, as a user's code and ForkAE always may.
        key: The key, by default a constant.
        fixed: One or more fixed values for the first plan, in place of the default ones.
        arguments: For a described function, values by name, as for `record`.
        window: The part of the work that is recorded, as for `record`.
        decrypt: Whether to decrypt.
        vary: What an AEAD varies: `nonce` (the default), `ad` or `message`. For a described function,
            the one secret in which the classes differ. By default all do.
        ad_bytes: The length of an AEAD's associated data, by default 16.
        message_bytes: The length of an AEAD's message, by default 16.
        masks_off: Whether to make every mask and random word zero.
        seed: Repeats an earlier campaign. By default a fresh one is drawn.

    Returns:
        A source for each plan and fixed value. A board's traces are captured as they are read, so they can
        be read only once, and only while the bench is open.

    Raises:
        MasklabError: If an argument does not suit the firmware, the plan has no classes, or the code fails.
    """
    _require_bench(bench)
    image = bench.image
    secret_masks = bench.device.is_physical and seed is None
    count = parse_count(n)
    seed = choose_seed(seed)
    options = CallOptions(
        window=window,
        decrypt=decrypt,
        masks_off=masks_off,
        vary=vary,
        ad_bytes=ad_bytes,
        message_bytes=message_bytes,
    )
    operation = options.operation_for(image)
    vary = options.vary_for(image)
    names = _default_plans(image, operation) if plan is None else [_plan_name(plan, image)]
    if names[0] in WITHOUT_CLASSES:
        raise MasklabError(
            f"TVLA compares two classes, and the plan {names[0]} has none; use fixed-vs-random"
        )

    given: list[bytes | str | None] = [fixed] if isinstance(fixed, bytes | str) else list(fixed)
    default_values = 1 if bench.device.is_physical else _FIXED_VALUES
    plans: list[InputPlan] = []
    for name in names:
        values = given if given and name == names[0] else [None] * default_values
        for index, value in enumerate(values):
            run_seed = seed_of_run(seed, len(plans))
            choice = index if value is None else 0
            plans.append(
                _plan(
                    name,
                    image,
                    operation,
                    run_seed,
                    vary=vary,
                    key=key,
                    fixed=value,
                    arguments=arguments,
                    choice=choice,
                )
            )
    schedules = [Schedule(image, operation, chosen, secret_masks) for chosen in plans]
    return [bench.trace_source(schedule, count, check_all=image.variant is None) for schedule in schedules]


def _default_plans(image: Image, operation: Operation) -> list[str]:
    """A plan that varies the input if the window sees one, and one for the key if it may be expanded."""
    span = operation.window.span
    is_users_code = image.variant is None
    expands_key_in_each_block = isinstance(image.reference, Aead) and not image.reference.has_key_schedule
    names = []
    has_only_a_key = image.layout.key and not image.layout.input
    if span != "key-schedule" and not has_only_a_key:
        names.append("fixed-vs-random")
    if image.layout.key and (span != "cipher" or is_users_code or expands_key_in_each_block):
        names.append("fixed-vs-random-key")
    return names
