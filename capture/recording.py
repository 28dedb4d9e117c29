"""From a bench and a plan to traces."""

import os
from collections.abc import Sequence

from ..core.errors import MasklabError
from ..core.formats.traceset import write_trace_set
from ..core.source import Progress, TraceSource
from ..core.values import choose, parse_count, parse_hex
from .operation import Operation
from .plans import PLANS, VARIED, Plan
from .seeds import Stream, choose_seed, generator
from .simulation import Simulation
from .simulator import Simulator

DEFAULT_AEAD_BYTES = 16


def choose_operation(
    bench: Simulator,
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
        return Operation(bench._window(window), decrypt, masks_off).check(bench.image), None
    lengths = (DEFAULT_AEAD_BYTES if length is None else length for length in (ad_bytes, message_bytes))
    operation = Operation(bench._window(window), decrypt, masks_off, *lengths).check(bench.image)
    return operation, choose(vary or "nonce", VARIED, "thing to vary")


def _plan(
    bench: Simulator,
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
    bench: Simulator,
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
    jobs: int | None = None,
    progress: Progress | None = None,
) -> TraceSource:
    """Capture `n` traces: lazily, or into a trace set in the new or empty folder `out`.

    Each trace's class is drawn at random. `fixed` is the fixed class's input, or its key under
    `fixed-vs-random-key`, or its middle state under `semi-fixed`. Without a `seed`, a fresh one is
    drawn and noted in the result's `meta`.

    >>> from masklab import firmware
    >>> traces = record(Simulator(firmware.build("aes128")), plan="fixed-vs-random", n="1k", seed=1)
    >>> traces.read(0, 10).inputs.shape
    (10, 16)
    """
    count = parse_count(n)
    operation, vary = choose_operation(bench, window, decrypt, masks_off, vary, ad_bytes, message_bytes)
    chosen = _plan(bench, plan, operation, choose_seed(seed), vary, key, fixed)
    source = Simulation(
        bench, operation, chosen, count, check_all=out is not None or bench.image.variant is None
    )
    if out is None:
        return source
    return write_trace_set(
        source, out, attachments={"firmware.elf": bench.image.elf}, jobs=jobs, progress=progress
    )


def campaign(
    bench: Simulator,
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
    too if the window may hold a key schedule, as a user's code always may.
    """
    count, seed = parse_count(n), choose_seed(seed)
    operation, vary = choose_operation(bench, window, decrypt, masks_off, vary, ad_bytes, message_bytes)
    given: list[bytes | str | None] = [fixed] if isinstance(fixed, bytes | str) else list(fixed)
    span, own_code = operation.window.span, bench.image.variant is None
    if plan is None:
        names = ["fixed-vs-random"] * (span != "key-schedule")
        names += ["fixed-vs-random-key"] * bool((span != "cipher" or own_code) and bench.image.layout.key)
    elif (names := [choose(plan, PLANS, "plan")]) == ["random"]:
        raise MasklabError("TVLA compares two classes, and the plan random has none; use fixed-vs-random")
    plans: list[Plan] = []
    for name in names:
        values = given if given and name == names[0] else [None] * 3
        for choice, value in enumerate(values):
            own_seed = int(generator(seed, Stream.RUNS, len(plans)).random_raw()) >> 16 if plans else seed
            plans.append(
                _plan(bench, name, operation, own_seed, vary, key, value, choice if value is None else 0)
            )
    return [Simulation(bench, operation, chosen, count, check_all=own_code) for chosen in plans]
