"""`build`: from a cipher's name, a circuit, source files or an ELF file to an `Image`."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from ..core.errors import MasklabError
from ..core.user_code import run_file
from .build_options import (
    OPTIMIZE,
    BuildOptions,
    PathLike,
    Settings,
    as_list,
    choose_goal,
    choose_target,
    is_elf_name,
    split_flags,
)
from .build_spec import BuildSpec, function_target
from .build_stamp import stamp
from .compiling import compile_and_link
from .debug.source_text import SOURCE_FOLDER
from .described.linked_elf import open_linked
from .external_elf import load_elf, read_firmware
from .function import Function
from .image import Image
from .platforms import DEFAULT_PLATFORM, DEFAULT_PROTOCOL, Platform, get_platform, get_protocol
from .size_check import TooLarge, require_fit
from .toolchain import Toolchain, find_toolchain
from .window import Window

_log = logging.getLogger(__name__)

#: Gives what is to be built, for an optimisation goal and a platform.
_Choice = Callable[[str, Platform], BuildSpec]


def build(
    target: Function | PathLike | Sequence[PathLike],
    *,
    variant: str | None = None,
    platform: str | None = None,
    compiler: str | None = None,
    optimize: str | None = None,
    settings: Settings = (),
    window: str = "cipher",
    protocol: str | None = None,
    include_dirs: PathLike | Sequence[PathLike] = (),
    defines: str | Sequence[str] = (),
    cflags: str | Sequence[str] = (),
    cipher: str | None = None,
    shares: int | None = None,
    key_bytes: int | None = None,
    input_bytes: int | None = None,
    output_bytes: int | None = None,
    random_bytes: int | None = None,
    command: str | None = None,
    key_command: str | None = None,
    mask_command: str | None = None,
    baud: int | None = None,
) -> Image:
    """Build firmware: the code under test, a harness that speaks SimpleSerial, and a board's HAL.

    Args:
        target: A built-in cipher's name, a `Function`, a `.py` file that defines one as `TARGET`, a `.py`
            circuit, or `.c`, `.S`, `.s`, `.o` and `.a` files that define `masklab_target(output, input, key,
            random)`. A SimpleSerial `.elf` or `.hex` file is taken as it is.
        variant: Which implementation, such as `"masked"`. The default is `"fixsliced"` where the cipher has
            that on the platform, and `"masked"` for a circuit.
        platform: The board, by default `"CWLITEARM"`. For an ELF file, the default is a board that it suits.
        compiler: `"gcc"` or `"clang"`. The default is the platform's gcc if that is on PATH.
        optimize: `"speed"` for unrolled code, or `"size"` for loops. The default is speed, except on the
            CWNANO, and on RV32 for code that would not fit.
        settings: The variant's own choices, as a mapping or as texts of the form `NAME=VALUE`.
        window: What a capture records by default: `"cipher"`, `"key-schedule"`, `"all"`, `"rounds:A-B"`
            or `"function:NAME"`.
        protocol: The version of SimpleSerial, `"2.1"` by default or `"1.1"`. External firmware is asked.
        include_dirs: Folders of headers.
        defines: Macros, each `NAME` or `NAME=VALUE`.
        cflags: Further compiler flags for the code under test. The harness does not get them.
        cipher: The block cipher that your code claims to be. Its outputs are checked against that.
        shares: How many shares your code takes, from 1, the default, to 8.
        key_bytes: The size of one share of your code's key. The default is 16, or what `cipher` needs.
        input_bytes: The same for its input.
        output_bytes: The same for its output.
        random_bytes: The fresh random bytes that it gets in each call, by default 16. External firmware
            gets none by default.
        command: External firmware's command that takes the input, by default `"p"`.
        key_command: Its command that takes the key, by default `"k"`.
        mask_command: Its command that takes `random_bytes` of masks, by default `"m"`.
        baud: Its baud rate, by default the protocol's.

    Returns:
        The image, for `capture.Simulator` or `capture.ChipWhisperer` to run.

    Raises:
        MasklabError: If an argument does not apply to the target, a compiler fails, or the result does not
            fit the chip. The compiler's whole output is in `details`.

    >>> build("gift128", variant="masked-c").layout.shares
    2
    """
    options = BuildOptions(
        variant=variant,
        platform=platform,
        compiler=compiler,
        optimize=optimize,
        settings=settings,
        window=window,
        protocol=protocol and get_protocol(protocol),
        include_dirs=include_dirs,
        defines=defines,
        cflags=cflags,
        cipher=cipher,
        shares=shares,
        key_bytes=key_bytes,
        input_bytes=input_bytes,
        output_bytes=output_bytes,
        random_bytes=random_bytes,
        command=command,
        key_command=key_command,
        mask_command=mask_command,
        baud=baud,
    )
    names = [] if isinstance(target, Function) else as_list(target)
    if any(map(is_elf_name, names)):
        return _load_built(names, options)
    if options.describes_serial_commands:
        raise MasklabError(
            "`command=`, `key_command=`, `mask_command=` and `baud=` describe an ELF file that was built "
            "elsewhere"
        )
    namespace = _run_script(names)
    if function := target if isinstance(target, Function) else _description_in(namespace, names):
        return _build_function(function, options, Path(names[0]).expanduser().absolute() if names else None)
    if not names:
        raise MasklabError("there is nothing to build; name a cipher or source files")
    toolchain = find_toolchain(compiler, get_platform(platform or DEFAULT_PLATFORM))
    if protocol and toolchain.platform.is_aarch64:
        raise MasklabError(f"`protocol=` does not apply: {toolchain.platform.name} has no serial line")
    return _build_to_fit(partial(choose_target, names, options, namespace=namespace), options, toolchain)


def _run_script(names: Sequence[str]) -> Mapping[str, Any]:
    """What the target defines, if it is one Python file."""
    path = Path(names[0]).expanduser() if len(names) == 1 else None
    try:
        return run_file(path) if path and path.suffix == ".py" and path.is_file() else {}
    except MasklabError as error:
        if "Ellipsis" not in str(error):
            raise
        raise MasklabError(f"{error}; this is still a draft, so fill in each ... of it") from None


def _description_in(namespace: Mapping[str, Any], names: Sequence[str]) -> Function | None:
    if "TARGET" not in namespace:
        return None
    if not isinstance(namespace["TARGET"], Function):
        raise MasklabError(f"TARGET in {names[0]} must be a masklab.firmware.Function")
    return namespace["TARGET"]


def _build_function(function: Function, options: BuildOptions, description: Path | None) -> Image:
    """The description's own platform and flags count too, but give way to those of the build."""
    if options.describes_code or options.variant or options.choices:
        raise MasklabError(
            "a description gives its own shares and sizes; drop `shares=`, `cipher=`, `variant=`, "
            "`settings=` and any buffer's size"
        )
    options = replace(
        options,
        platform=options.platform or function.platform,
        include_dirs=[*as_list(options.include_dirs), *function.folders],
        defines=_with_overrides(as_list(function.defines), as_list(options.defines)),
        cflags=[*split_flags(function.cflags), *split_flags(options.cflags)],
    )
    linked, (first, *others) = None, function.paths
    if first.suffix.lower() == ".elf" and not others:
        linked = open_linked(first, read_firmware(first), function, options.platform)
    platform = linked.platform if linked else get_platform(options.platform or DEFAULT_PLATFORM)
    if platform.is_aarch64:
        raise MasklabError(f"a description runs on a Cortex-M or an RV32, and not on {platform.name}")
    target = replace(function_target(function, linked), description=description)
    return _build_to_fit(lambda *_: target, options, find_toolchain(options.compiler, platform))


def _with_overrides(defines: Sequence[str], overrides: Sequence[str]) -> list[str]:
    return list({define.partition("=")[0]: define for define in (*defines, *overrides)}.values())


def _load_built(names: Sequence[str], options: BuildOptions) -> Image:
    build_options = (options.variant, options.compiler, options.optimize, options.choices, options.flags)
    if len(names) > 1 or any(build_options):
        raise MasklabError("an ELF file is already built; drop the other files and the options of a build")
    image = load_elf(names[0], options)
    if options.window == "cipher":  # the default, so a file that masklab built keeps its own window
        return image
    return replace(image, window=image.window_named(options.window))


def _build_for(goal: str, choose: _Choice, options: BuildOptions, toolchain: Toolchain) -> Image:
    platform = toolchain.platform
    flags = (OPTIMIZE[goal], *options.flags)
    target = choose(goal, platform)
    protocol = options.protocol or DEFAULT_PROTOCOL
    image = Image(
        name=target.name,
        cipher=target.cipher,
        variant=target.variant,
        platform=platform,
        compiler=toolchain.name,
        flags=flags,
        layout=target.layout,
        window=Window(),
        elf=b"",
        optimize=goal,
        settings=tuple(target.settings.items()),
        sources=tuple(target.generated.files.items()) if target.generated else (),
        protocol=None if platform.is_aarch64 else protocol,
        function=target.function,
        linked=target.linked.data if target.linked else b"",
        spec=target,
    )
    image = replace(image, window=Window.parse(options.window, image.rounds))
    image = compile_and_link(target, image, toolchain, SOURCE_FOLDER)
    require_fit(image)
    image.window_named(options.window)  # only now can a function's name be checked
    return stamp(image)


def _build_to_fit(choose: _Choice, options: BuildOptions, toolchain: Toolchain) -> Image:
    """Build for the goal. If the code is too long, find out whether building for size would cure that."""
    goal = choose_goal(options.optimize, toolchain.platform)
    try:
        return _build_for(goal, choose, options, toolchain)
    except TooLarge as error:
        if goal == "size" or not error.flash_only:
            raise
        _log.debug("Building again for size, since %s", error)
        try:
            smaller = _build_for("size", choose, options, toolchain)
        except TooLarge:
            raise error from None
        # RV32's unrolled code often does not fit, so there the default gives way.
        if options.optimize is None and toolchain.platform.architecture == "rv32":
            return smaller
        raise TooLarge(
            f'{error}, and with `optimize="size"` it fits here, in {len(smaller.flash):,} bytes'
        ) from None


def image_or_recipe(
    target: Function | Sequence[str], options: Mapping[str, Any]
) -> Image | Callable[[str], Image]:
    """What `capture.ChipWhisperer` takes: the image, unless the scope has yet to name the platform."""
    function = target if isinstance(target, Function) else _description_in(_run_script(target), target)
    if function and function.paths[0].suffix.lower() == ".elf":
        raise MasklabError(
            "a function in a linked ELF file runs only in the simulator; give its objects instead"
        )
    is_built = not isinstance(target, Function) and is_elf_name(target[0])
    if (
        "platform" in options
        or is_built
        or (function and function.platform and get_platform(function.platform).programmer)
    ):
        return build(target, **options)
    return lambda platform: build(target, platform=platform, **options)
