"""`assess`: every check on one subject, with one verdict."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from typing import Any

from ...analysis.accumulators.ttest import MAX_ORDER
from ...analysis.preprocessing.steps import Preprocessing
from ...capture import ChipWhisperer, Simulator
from ...capture.inputs.seeds import choose_seed
from ...core import MasklabError, TraceSource, open_traces
from ...core.ciphers import CIPHERS
from ...core.parsing import parse_count
from ...core.traces.source import FirstRows
from .of_code import assess_target
from .of_traces import assess_traces
from .options import AssessmentOptions, StepProgress
from .result import Assessment

DEFAULT_TRACES = 10_000
#: These arguments choose what a bench captures, so stored traces cannot take them.
_FOR_A_BENCH = (
    "arguments",
    "plan",
    "vary",
    "window",
    "decrypt",
    "ad_bytes",
    "message_bytes",
    "masks_off",
    "seed",
)


def assess(
    subject: Simulator | ChipWhisperer | TraceSource | str | os.PathLike[str],
    *,
    n: int | str | None = None,
    order: int = 1,
    control: TraceSource | str | os.PathLike[str] | None = None,
    cipher: str | None = None,
    key: bytes | str | None = None,
    fixed: Sequence[bytes | str] | bytes | str = (),
    arguments: Mapping[str, Any] | None = None,
    plan: str | None = None,
    vary: str | None = None,
    window: str | None = None,
    decrypt: bool = False,
    ad_bytes: int | None = None,
    message_bytes: int | None = None,
    masks_off: bool = False,
    seed: int | None = None,
    summed: bool = False,
    samples: str | None = None,
    remove_offset: bool = False,
    pass_band: str | None = None,
    stop_band: Sequence[str] | str = (),
    sample_rate: str | None = None,
    clock: str | None = None,
    align: bool = False,
    align_on: str | None = None,
    elastic: bool = False,
    max_shift: int | None = None,
    decimate: int | None = None,
    jobs: int | None = None,
    scheduler: Any = None,
    progress: StepProgress | None = None,
    title: str | None = None,
) -> Assessment:
    """Run every check that applies to some code or to stored traces, and give one verdict.

    The checks are known answers, TVLA and its positive control, the proof of masked code, CPA and timing.

    Args:
        subject: A bench that runs the code, or traces: a `TraceSource`, or a file that `open_traces` reads.
        n: For a bench, the traces of each run, by default 10,000. For traces, how many of the first to use.
        order: The highest order that counts towards the verdict, from 1 to 4.
        control: Traces of a known leak from the same set-up, or their file, as the positive control.
        cipher: The cipher that stored traces claim to be. For code, give it to `firmware.build`.
        key: The key to capture with, or the known key of stored traces.
        fixed: The fixed class's value. A bench takes several. In a file, it sorts the traces into classes.
        arguments: A described function's values by name. From here to `seed`, all are for a bench only.
        plan: The input plan, as for `capture.campaign`.
        vary: What an AEAD varies: `nonce`, `ad` or `message`. Or one secret of a described function.
        window: The part of the work that is recorded, such as `"rounds:1-3"`.
        decrypt: Whether to assess decryption.
        ad_bytes: The length of an AEAD's associated data.
        message_bytes: The length of an AEAD's message.
        masks_off: Whether to make every mask and random word zero.
        seed: Repeats an earlier run. By default the simulator draws one, and a board keeps its masks secret.
        summed: Whether to test only the noisy sum of the simulator's effects, as a scope sees it.
        samples: The range of samples to analyse, such as `"100:900"`.
        remove_offset: Whether to subtract each trace's mean first.
        pass_band: The only band of frequencies to keep, such as `"1MHz:20MHz"`.
        stop_band: One or more bands to remove.
        sample_rate: The samples in a second, for frequencies in Hz, if the traces do not say it.
        clock: Resample to the device's clock, which has about this frequency, or is sought with `"auto"`.
        align: Whether to shift each trace to fit a reference first.
        align_on: Do so, and compare only this range of samples.
        elastic: Whether to give each part of a trace its own shift, to undo random delays.
        max_shift: How far alignment looks, in samples.
        decimate: Take the mean of each so many samples first.
        jobs: The number of threads, by default one for each core.
        scheduler: A Dask scheduler's address, or `"local"`.
        progress: Called with the name of the current step, the work done in it, and its total.
        title: What the report calls stored traces. By default it is the file's name.

    Returns:
        The checks with their evidence. `write_report` turns that into a page.

    Raises:
        MasklabError: If an argument is wrong or does not apply, or the code fails a published test vector.

    >>> from masklab import capture, firmware
    >>> assess(capture.Simulator(firmware.build("gift64")), n=500, window="rounds:1-6", seed=1).leak
    True
    """
    if isinstance(order, bool) or order not in range(1, MAX_ORDER + 1):
        raise MasklabError(f"`order=` must be from 1 to {MAX_ORDER}, not {order!r}")
    options = AssessmentOptions(
        traces=DEFAULT_TRACES if n is None else parse_count(n),
        order=order,
        control=control,
        cipher=cipher,
        key=key,
        fixed=(fixed,) if isinstance(fixed, bytes | str) else tuple(fixed),
        arguments=arguments,
        plan=plan,
        vary=vary,
        window=window,
        decrypt=decrypt,
        ad_bytes=ad_bytes,
        message_bytes=message_bytes,
        masks_off=masks_off,
        seed=seed,
        summed=summed,
        preprocessing=Preprocessing(
            samples=samples,
            remove_offset=remove_offset,
            pass_band=pass_band,
            stop_band=(stop_band,) if isinstance(stop_band, str) else tuple(stop_band),
            sample_rate=sample_rate,
            clock=clock,
            align=align,
            align_on=align_on,
            elastic=elastic,
            max_shift=max_shift,
            decimate=decimate,
        ),
        jobs=jobs,
        scheduler=scheduler,
        progress=progress,
    )
    if isinstance(subject, Simulator | ChipWhisperer):
        if cipher is not None or title is not None:
            raise MasklabError("`cipher=` and `title=` are for stored traces; code has those of its build")
        if not subject.device.is_physical:
            options = replace(options, seed=choose_seed(seed))
        return assess_target(subject, options, _python_call("bench", options, n))

    for name in _FOR_A_BENCH:
        if getattr(options, name) is not None and getattr(options, name) is not False:
            raise MasklabError(f"`{name}=` does not apply: the traces are already recorded")
    source = _opened(subject, options)
    if n is not None:
        source = FirstRows(source, options.traces)
    named = "traces" if isinstance(subject, TraceSource) else repr(os.fspath(subject))
    if title is None:
        title = "the traces" if isinstance(subject, TraceSource) else os.fspath(subject)
    return assess_traces(title, source, options, _python_call(named, options, n))


def _opened(subject: object, options: AssessmentOptions) -> TraceSource:
    fixed = options.fixed
    if isinstance(subject, TraceSource):
        if fixed and options.control is None:
            raise MasklabError("give `fixed=` to open_traces, which sorts the traces into classes")
        return subject
    if not isinstance(subject, str | os.PathLike):
        raise MasklabError(
            f"`subject=` is of type {type(subject).__name__}; give a capture.Simulator, "
            "a capture.ChipWhisperer, a TraceSource or the name of a file of traces"
        )
    if subject in CIPHERS and not os.path.exists(subject):
        raise MasklabError(f"{subject} is a cipher; give capture.Simulator(firmware.build({subject!r}))")
    if len(fixed) > 1:
        raise MasklabError("stored traces have one fixed value; give only that as `fixed=`")
    return open_traces(subject, fixed=fixed[0] if fixed else None)


def _python_call(subject: str, options: AssessmentOptions, n: int | str | None) -> str:
    """The call that repeats an assessment, with the arguments that are not at their defaults."""
    arguments: dict[str, object] = {} if n is None else {"n": n}
    for record in (options, options.preprocessing):
        for entry in fields(record):
            value = getattr(record, entry.name)
            if entry.name not in ("traces", "preprocessing", "progress") and value != entry.default:
                arguments[entry.name] = value
    listed = ", ".join([subject, *(f"{name}={value!r}" for name, value in arguments.items())])
    return f"masklab.workflows.assess({listed})"
