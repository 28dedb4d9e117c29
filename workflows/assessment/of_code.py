"""Assessing code on a bench."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from ... import capture, dudect, masking
from ...capture import ChipWhisperer, Simulator
from ...capture.simulator.traces import MAX_CYCLES
from ...capture.stored_capture import Kept
from ...core import MasklabError, TraceSource, open_traces, save_traces
from ...core.ciphers.known_answers import KNOWN_ANSWERS
from ...core.traces.source import CONTROL_TRACES
from ...firmware.cache import cache_folder
from ..attack_window import attack_window
from . import steps
from .options import AssessmentOptions
from .result import Answer, Assessment, outcome_of

Bench = Simulator | ChipWhisperer
_NO_CIPHER = "The code claims to be no cipher; see --cipher."
_PROOF = "Proof of the masking"


def _campaign(bench: Bench, options: AssessmentOptions, count: int, stack: ExitStack) -> list[TraceSource]:
    """A board gives each trace once, and each order needs a pass, so its traces are kept for the while."""
    sources = capture.campaign(bench, n=count, fixed=options.fixed, **options.capture)
    if isinstance(bench, Simulator):
        return sources
    folder = Path(stack.enter_context(TemporaryDirectory(prefix="traces-", dir=cache_folder())))
    stored: list[TraceSource] = []
    for number, source in enumerate(sources):
        path = save_traces(source, folder / str(number), progress=options.progress_of("Capturing")).path
        stored.append(Kept(open_traces(path), source))
    return stored


def _add_known_answers(assessment: Assessment, bench: Bench) -> None:
    image = bench.image
    if image.function and image.function.reference:  # every capture fails on a result that differs
        assessment.note("known_answers", steps.KNOWN, "passed", "Its results are those of its reference.")
        return
    if image.cipher is None:
        why = "Its description has no reference." if image.function else _NO_CIPHER
        assessment.note("known_answers", steps.KNOWN, "skipped", why)
        return
    known = KNOWN_ANSWERS[image.cipher]
    calls = [("encrypt", known.input, known.output), ("decrypt", known.output, known.input)]
    for operation, given, expected in calls[: 2 if image.variant else 1]:
        got = bench.run(
            known.key, given, nonce=known.nonce, ad=known.ad, decrypt=operation == "decrypt"
        ).output
        if got is None or got.hex() != expected:
            raise MasklabError(f"{image.title} fails to {operation} {known.source}")
        assessment.known_answers.append(
            Answer(known.source, operation, known.key, given, expected, got.hex())
        )
    done = " and ".join(f"{answer.operation}s" for answer in assessment.known_answers)
    assessment.note("known_answers", steps.KNOWN, "passed", f"It {done} {known.source} correctly.")


def _add_control(
    assessment: Assessment, bench: Bench, options: AssessmentOptions, count: int, stack: ExitStack
) -> None:
    """The same test with the masks off, on few traces if they are enough."""
    for traces in sorted({min(count, CONTROL_TRACES), count}):
        sources = _campaign(bench, replace(options, masks_off=True), traces, stack)
        result = steps.run_test([options.preprocessing.apply(source) for source in sources], options)
        if result.leak:
            break
    steps.add_control(assessment, result, "the same code with its masks set to zero")


def _add_proof(assessment: Assessment, bench: Bench, options: AssessmentOptions) -> None:
    """A board's firmware is verified under the default model."""
    if bench.image.external or options.masks_off:
        why = "The masks are off." if options.masks_off else "It needs the source files."
        assessment.note("verify", _PROOF, "skipped", why)
        return
    simulator = bench if isinstance(bench, Simulator) else Simulator(bench.image)
    execution = capture.single_step(simulator, **options.call)
    try:
        assessment.verify = result = masking.verify(execution, progress=options.progress_of("Verifying"))
    except MasklabError as error:
        assessment.note("verify", _PROOF, "inconclusive", steps.sentence(error))
        return
    assessment.note("verify", _PROOF, outcome_of(result.leak), result.summary)


def _add_attacks(assessment: Assessment, bench: Bench, options: AssessmentOptions, count: int) -> None:
    if bench.image.cipher is None:
        why = (
            "A described function is no cipher, so it has no key to attack."
            if bench.image.function
            else _NO_CIPHER
        )
        assessment.note("attacks", "CPA", "skipped", why)
        return
    try:
        window = attack_window(bench.image, options.window)
    except MasklabError as error:
        assessment.note("attacks", "CPA", "skipped", steps.sentence(error))
        return
    settings = replace(options, plan="random", vary=None, window=window).capture
    attacked = capture.record(bench, n=count, progress=options.progress_of("Capturing"), **settings)
    # The user's range of samples is one of the tested window, which may not be this one.
    steps.add_attacks(
        assessment, attacked, replace(options, preprocessing=replace(options.preprocessing, samples=None))
    )


def _add_timing(assessment: Assessment, bench: Bench, options: AssessmentOptions) -> None:
    progress = options.progress_of("Timing")
    assessment.timing = result = dudect.check(
        bench, arguments=options.arguments, seed=options.seed, progress=progress, **options.call
    )
    assessment.note("timing", "Constant time", outcome_of(result.leak), result.summary)


def _add_cost(assessment: Assessment, bench: Bench) -> None:
    image, capture_meta = bench.image, assessment.source.meta
    source = assessment.source
    first = (source.by_effect() or source if source.samples > MAX_CYCLES else source).read(0, 1)
    cycles = int(first.columns()["lengths"][0] / capture_meta["samples_per_cycle"])
    unit = "modelled cycles" if assessment.origin == "simulated" else "cycles"
    summary = (
        f"The first trace's window takes {cycles:,} {unit}. The whole image is {len(image.flash):,} bytes."
    )
    if image.cipher and image.variant:
        assessment.cost = capture.costs(image)
    assessment.note("cost", "Cost", "shown", summary)


def assess_target(bench: Bench, options: AssessmentOptions, command: str) -> Assessment:
    """Run every check on a bench. `command` is what repeats it."""
    image, count = bench.image, options.traces
    given = steps.open_control(options)
    with ExitStack() as stack:
        sources: Sequence[TraceSource] = _campaign(bench, options, count, stack)
        first = sources[0]
        title = f"{image.title} with its masks off" if options.masks_off else image.title
        assessment = Assessment(
            title=title,
            origin=steps.origin_of(first),
            order=options.order,
            command=command,
            setup=steps.describe_setup(first),
            source=first,
            image=image,
        )
        _add_known_answers(assessment, bench)
        steps.add_tests(assessment, sources, options)
        draws = image.layout.random or first.meta.get("random_words")
        has_masks = image.layout.shares > 1 or (draws and not image.draws_own_masks)
        if given is None and has_masks:
            _add_control(assessment, bench, options, count, stack)
        else:
            steps.add_given_control(assessment, given, options)
        if has_masks:
            _add_proof(assessment, bench, options)
        _add_attacks(assessment, bench, options, count)
        _add_timing(assessment, bench, options)
        _add_cost(assessment, bench)
    return assessment
