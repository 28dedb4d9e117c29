"""The two ways in: one build on one bench, or every compiler and level."""

import os
import shutil
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from .. import firmware
from ..capture import ChipWhisperer, Simulator
from ..capture.inputs.seeds import choose_seed
from ..core.activity import activity
from ..core.baseline import Baseline, read_baseline
from ..core.errors import MasklabError
from ..core.parsing import choose
from ..core.text import counted
from ..core.traces.source import Progress
from ..core.verdict import Verdict
from ..firmware.build_options import PathLike, as_list, split_flags
from ..firmware.builder import image_or_recipe
from ..firmware.function import Function
from ..firmware.platforms import DEFAULT_PLATFORM, get_platform
from ..firmware.size_check import TooLarge
from ..firmware.toolchain import gcc_name
from .request import Request
from .results import Build, DudectResult, MatrixResult
from .timed.budget import TimingBudget
from .timed.host_build import Host, host_compilers, is_harness

COMPILERS = ("gcc", "clang")
LEVELS = ("-O0", "-O1", "-O2", "-O3", "-Os")
#: The options of `matrix` that go to `check`. The others go to the build.
_CHECK_OPTIONS = (
    "n",
    "seconds",
    "plan",
    "key",
    "fixed",
    "window",
    "decrypt",
    "ad_bytes",
    "message_bytes",
    "arguments",
    "baseline",
    "seed",
)


def _read_baseline(file: Baseline | str | os.PathLike[str] | None) -> Baseline:
    """The results of `tvla` and `verify` name a test or a model, and are refused."""
    return read_baseline(file, test=None, model=None)


def check(
    bench: Simulator | ChipWhisperer | Host,
    *,
    n: int | str | None = None,
    seconds: float | None = None,
    plan: str | None = None,
    key: bytes | str | None = None,
    fixed: bytes | str | None = None,
    window: str | None = None,
    decrypt: bool = False,
    ad_bytes: int | None = None,
    message_bytes: int | None = None,
    arguments: Mapping[str, Any] | None = None,
    baseline: Baseline | str | os.PathLike[str] | None = None,
    seed: int | None = None,
    progress: Progress | None = None,
) -> DudectResult:
    """Check whether code runs in constant time.

    A `Simulator` answers exactly, by tracking which branches, addresses and durations a secret can decide.
    A `Host` or a `ChipWhisperer` times two classes of inputs under each plan that applies, and compares
    them with Welch's t-test, as dudect does.

    Args:
        bench: Where the code runs.
        n: The measurements for each plan, such as `50_000` or `"50k"`. Not for a `Simulator`.
        seconds: The time for all plans together. Not for a `Simulator`. With neither limit, the host
            measures for 6 seconds, and a board 1,000 times for each plan.
        plan: `fixed-vs-random`, `fixed-vs-random-key` or `wrong-tag`. By default, all that apply.
        key: The key wherever it is fixed, as bytes or in hex.
        fixed: The value of the fixed class, as bytes or in hex.
        window: The part of a call to check, such as `cipher`, `all` or `function:NAME`. Not for a `Host`.
        decrypt: Check only decryption.
        ad_bytes: The length of an AEAD's associated data.
        message_bytes: The length of an AEAD's message.
        arguments: For a described function, values by name, as for `Bench.call`. A public argument is held
            at its value, and a secret's is one of those that are tried.
        baseline: A JSON file with an earlier result. The findings that it holds go into `known`, and do
            not set `leak`. Only for a `Simulator`.
        seed: The seed of the inputs. By default a new one is drawn, and given in the result.
        progress: Called with the work done so far, and the total.

    Returns:
        The verdict, with its findings and measurements.

    Raises:
        MasklabError: If an argument does not apply, the window is empty, or the code crashes or gives
            a wrong output.

    >>> from masklab import capture, firmware
    >>> result = check(capture.Simulator(firmware.build("aes128", variant="table")))
    >>> result.leak, {finding.kind for finding in result.findings}
    (True, {'address'})
    """
    if not isinstance(bench, Simulator | ChipWhisperer | Host):
        raise MasklabError("a check takes a capture.Simulator, a capture.ChipWhisperer or a dudect.Host")
    image = bench._image if isinstance(bench, Host) else bench.image
    if baseline is not None and not isinstance(bench, Simulator):
        raise MasklabError("`baseline=` is for the simulator: a measurement names no instruction")
    request = Request(
        image,
        plan=plan,
        key=key,
        fixed=fixed,
        window=window,
        decrypt=decrypt,
        ad_bytes=ad_bytes,
        message_bytes=message_bytes,
        arguments=arguments,
        baseline=_read_baseline(baseline),
    )
    budget = TimingBudget.read(n, seconds, progress)
    seed = choose_seed(seed)
    if isinstance(bench, Simulator) and (n, seconds) != (None, None):
        raise MasklabError(
            "`n=` and `seconds=` are for the host and boards: the simulator's check has no budget"
        )
    # Each is imported when it is needed, since the statistics take SciPy and the exact check is quick.
    if isinstance(bench, Simulator) and image.platform.is_aarch64:
        from .exact.aarch64.check import check_on_emulator

        return check_on_emulator(request, seed, progress)
    if isinstance(bench, Simulator):
        from .exact.check import check_on_simulator

        return check_on_simulator(bench, request, seed, progress)
    if isinstance(bench, Host):
        from .timed.host import check_on_host

        return check_on_host(bench, request, budget, seed)
    from .timed.board import check_on_board

    return check_on_board(bench, request, budget, seed)


def open_bench(
    target: Function | Sequence[str], on: str, scope: Any = None, **options: Any
) -> Simulator | ChipWhisperer | Host:
    """Build a target for `sim`, `host` or `usb`, and return what runs it. `options` are the build's."""
    if on == "host":
        return Host(target, **options)
    if not isinstance(target, Function) and is_harness(target):
        raise MasklabError(f'{target[0]} is a dudect harness, which runs on this computer; add `on="host"`')
    if on == "sim":
        return Simulator(firmware.build(target, **options))
    return ChipWhisperer(image_or_recipe(target, options), scope=scope)


def _compilers_to_try(on: str, compiler: str | None, platform: str | None) -> list[str]:
    """The compiler that was asked for, or else each that is installed."""
    if compiler is not None:
        return [choose(compiler, COMPILERS, "compiler")]
    if on == "host":
        return list(host_compilers())
    if shutil.which(gcc_name(get_platform(platform or DEFAULT_PLATFORM))):
        return list(COMPILERS)
    return ["clang"]  # it is installed with masklab


def _summary(builds: Sequence[Build], leak: bool | None) -> str:
    title = next(build.result.title for build in builds if build.result)
    chosen = [f"{build.compiler} {build.level}" for build in builds if build.leak is leak]
    which = f"{len(chosen)} of {counted(len(builds), 'build')} of {title}"
    if len(chosen) == len(builds):
        which = f"all {counted(len(builds), 'build')} of {title}"
    elif leak is not False:
        which += f": {', '.join(chosen)}"
    exact = all(build.result and build.result.on == "sim" for build in builds)
    verdict = Verdict(leak).of_timing(is_exact=exact).replace("constant", "constant time")
    return f"{verdict.capitalize()} in {which}."


def matrix(
    target: Function | PathLike | Sequence[PathLike],
    *,
    on: str = "sim",
    compiler: str | None = None,
    cflags: str | Sequence[str] = (),
    progress: Callable[[int, int], None] | None = None,
    **options: Any,
) -> MatrixResult:
    """Run `check` under gcc and clang at -O0, -O1, -O2, -O3 and -Os, because compilers add branches.

    Args:
        target: A built-in cipher's name, source files, or a description.
        on: Where the builds run: `sim`, `host` or `usb`.
        compiler: `gcc` or `clang`. By default, each that is installed.
        cflags: Further flags for every build, without any `-O`.
        progress: Called with the number of builds done so far, and the total.
        **options: Those of `firmware.build`, those of `check`, and `scope` for a board. `n` and `seconds`
            are for each build.

    Returns:
        Each build's result, and the worst of their verdicts.

    Raises:
        MasklabError: If no build can be checked.
    """
    on = choose(on, ("sim", "host", "usb"), "place to run")
    flags = split_flags(cflags)
    names = target if isinstance(target, Function) else as_list(target)
    if level := next((flag for flag in flags if flag.startswith("-O")), None):
        raise MasklabError(f"the matrix sets the level itself; drop {level} from `cflags=`")
    checking = {name: options.pop(name) for name in _CHECK_OPTIONS if name in options}
    checking["seed"] = choose_seed(checking.get("seed"))  # every build gets the same inputs
    if checking.get("baseline") is not None:
        checking["baseline"] = _read_baseline(checking["baseline"])
    compilers = _compilers_to_try(on, compiler, options.get("platform"))
    cells = [(name, level) for name in compilers for level in LEVELS]
    builds: list[Build] = []
    notes: list[str] = []
    errors: list[MasklabError] = []
    for name, level in cells:
        if progress:
            progress(len(builds), len(cells))
        try:
            with (
                activity(f"Checking the build by {name} {level}"),
                open_bench(names, on, compiler=name, cflags=[*flags, level], **options) as bench,
            ):
                builds.append(Build(name, level, check(bench, **checking)))
        except TooLarge as error:
            builds.append(Build(name, level, None))
            errors.append(error)
        except MasklabError as error:
            builds.append(Build(name, level, None, "failed"))
            notes.append(f"With {name} {level}, {error}.")
            errors.append(error)
    if len(errors) == len(builds):
        raise errors[0]
    leak = Verdict.worst(build.leak for build in builds).leak
    if not compiler:
        absent = [name for name in COMPILERS if name not in compilers]
        notes += [f"{name} is not installed, so it was not tried." for name in absent]
    return MatrixResult(leak, _summary(builds, leak), tuple(builds), tuple(notes))
