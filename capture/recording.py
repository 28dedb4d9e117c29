"""From a bench and a plan to traces."""

import os
import shutil
import tempfile
import weakref
from collections.abc import Callable, Sequence
from dataclasses import replace

from ..core.ciphers import Aead
from ..core.errors import MasklabError
from ..core.formats.traceset import TraceSet
from ..core.formats.traceset_writer import TraceSetWriter
from ..core.parsing import choose, parse_count, parse_hex
from ..core.traces.source import Batch, Progress, TraceSource
from ..firmware.cache import cache_folder
from .bench import Bench
from .inputs.calls import Operation
from .inputs.plans import PLANS, VARIED, Plan
from .inputs.schedule import Schedule
from .inputs.seeds import Stream, choose_seed, generator
from .resuming import require_same, require_same_rows
from .stored_capture import Kept

DEFAULT_AEAD_BYTES = 16


def choose_operation(
    bench: Bench,
    window: str | None,
    decrypt: bool,
    masks_off: bool,
    vary: str | None,
    ad_bytes: int | None,
    message_bytes: int | None,
) -> tuple[Operation, str | None]:
    """The operation, and what an AEAD varies."""
    if not bench.image.layout.tag:
        if (vary, ad_bytes, message_bytes) != (None, None, None):
            raise MasklabError(
                f"{bench.image.name} is no AEAD, so --vary, --ad-bytes and --message-bytes do not apply"
            )
        return Operation(bench.image.window_named(window), decrypt, masks_off).check(bench.image), None
    lengths = (DEFAULT_AEAD_BYTES if length is None else length for length in (ad_bytes, message_bytes))
    operation = Operation(bench.image.window_named(window), decrypt, masks_off, *lengths).check(bench.image)
    return operation, choose(vary or "nonce", VARIED, "thing to vary")


def _plan(
    bench: Bench,
    name: str,
    operation: Operation,
    seed: int,
    vary: str | None,
    key: bytes | str | None,
    fixed: bytes | str | None,
    choice: int = 0,
) -> Plan:
    name = choose(name, PLANS, "plan")
    if name == "random" and fixed is not None:
        raise MasklabError("the plan random has no fixed class; drop --fixed or choose another plan")
    key = None if key is None else parse_hex(key, "the key", bench.image.layout.key)
    fixed = None if fixed is None else parse_hex(fixed, "the fixed value")
    plan = Plan(name, bench.image, operation, seed, vary=vary, key=key, fixed=fixed, choice=choice)
    parse_hex(plan.fixed, "the fixed value", plan.fixed_bytes)
    return plan


def record(
    bench: Bench,
    *,
    n: int | str,
    plan: str = "random",
    key: bytes | str | None = None,
    fixed: bytes | str | None = None,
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
    """Capture `n` traces: lazily, or into a trace set in the new or empty folder `out`.

    Each trace's class is drawn at random. `fixed` is the fixed class's input, or its key under
    `fixed-vs-random-key`, or its middle state under `semi-fixed`. Without a `seed`, a fresh one is
    drawn and noted in the result's `meta`.

    With `resume`, a set that is already in `out` is continued until it has `n`. A board cannot make a
    trace again, so without `out` its traces go to a temporary set. `watch` sees each batch of a set once
    it is stored, beginning with any that were there before.

    >>> from masklab import capture, firmware
    >>> traces = record(capture.Simulator(firmware.build("aes128")), plan="fixed-vs-random", n="1k", seed=1)
    >>> traces.read(0, 10).inputs.shape
    (10, 16)
    """
    count = parse_count(n)
    operation, vary = choose_operation(bench, window, decrypt, masks_off, vary, ad_bytes, message_bytes)

    def schedule_for(chosen_seed: int | None) -> Schedule:
        chosen = _plan(bench, plan, operation, choose_seed(chosen_seed), vary, key, fixed)
        return Schedule(
            bench.image, operation, chosen, secret_masks=bench.device.is_physical and seed is None
        )

    if out is None and resume:
        raise MasklabError("only a stored set can be resumed; give its folder as `out`")
    if out is None and not bench.device.is_physical:
        return bench.trace_source(schedule_for(seed), count, check_all=bench.image.variant is None)
    if out is not None:
        with TraceSetWriter(out, resume) as writer:
            schedule = schedule_for((writer.earlier or {}).get("seed") if seed is None else seed)
            return _store(bench, schedule, count, writer, jobs, progress, watch)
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
    jobs: int | None,
    progress: Progress | None,
    watch: Callable[[Batch], None] | None,
) -> TraceSet:
    earlier = writer.earlier
    if earlier:
        require_same(writer.path, {**schedule.describe(), "bench": bench.device.describe()}, earlier)
        schedule = replace(schedule, secret_masks=earlier.get("masks") == "system")
    if writer.count:
        require_same_rows(writer.path, schedule, count)
        if watch:
            for batch in TraceSet(writer.path).batches():
                watch(batch)
        if progress:
            progress(writer.count, count)
        if writer.count == count:
            return TraceSet(writer.path)
    source = bench.trace_source(schedule, count, True, earlier if writer.count else None)
    try:
        return writer.write(source, {"firmware.elf": bench.image.elf}, jobs, progress, watch)
    except MasklabError as error:
        if not writer.count:
            raise
        kept = f"{writer.count:,} traces are kept in {writer.path}, and --resume continues them"
        raise MasklabError(f"{error}. {kept}", error.details) from error


def campaign(
    bench: Bench,
    *,
    n: int | str,
    plan: str | None = None,
    key: bytes | str | None = None,
    fixed: Sequence[bytes | str] | bytes | str = (),
    window: str | None = None,
    decrypt: bool = False,
    vary: str | None = None,
    ad_bytes: int | None = None,
    message_bytes: int | None = None,
    masks_off: bool = False,
    seed: int | None = None,
) -> list[TraceSource]:
    """The captures of `n` traces each that a thorough TVLA needs, for `analysis.tvla` to take together.

    One fixed word in seven has exactly the average weight and hides, so each plan runs with three
    fixed values unless `fixed` gives them. The default plan is fixed-vs-random, and fixed-vs-random-key
    too if the window may hold a key schedule, as a user's code and ForkAE always may.

    On a board, which is slow, each plan runs with one fixed value unless `fixed` gives more. Its traces
    are captured as they are read, so they can be read only once. On any bench, a test that finds nothing
    in them follows them up with other values and other paths.
    """
    secret_masks = bench.device.is_physical and seed is None
    count, seed = parse_count(n), choose_seed(seed)
    operation, vary = choose_operation(bench, window, decrypt, masks_off, vary, ad_bytes, message_bytes)
    given: list[bytes | str | None] = [fixed] if isinstance(fixed, bytes | str) else list(fixed)
    span, own_code = operation.window.span, bench.image.variant is None
    if plan is None:
        names = ["fixed-vs-random"] * (span != "key-schedule")
        mode = bench.image.reference
        expands_key = span != "cipher" or own_code or (isinstance(mode, Aead) and not mode.has_key_schedule)
        names += ["fixed-vs-random-key"] * bool(expands_key and bench.image.layout.key)
    elif (names := [choose(plan, PLANS, "plan")]) == ["random"]:
        raise MasklabError("TVLA compares two classes, and the plan random has none; use fixed-vs-random")
    plans: list[Plan] = []
    for name in names:
        values = given if given and name == names[0] else [None] * (1 if bench.device.is_physical else 3)
        for choice, value in enumerate(values):
            own_seed = int(generator(seed, Stream.RUNS, len(plans)).random_raw()) >> 16 if plans else seed
            plans.append(
                _plan(bench, name, operation, own_seed, vary, key, value, choice if value is None else 0)
            )
    return [
        bench.trace_source(Schedule(bench.image, operation, p, secret_masks), count, own_code) for p in plans
    ]
