"""`build`: from a cipher's name, a circuit, source files or an ELF file to an `Image`."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..core.errors import MasklabError
from .build_options import (
    OPTIMIZE,
    BuildOptions,
    PathLike,
    Settings,
    as_list,
    choose_goal,
    choose_target,
    is_elf_name,
)
from .build_stamp import stamp
from .compiling import compile_and_link
from .external_elf import load_elf
from .image import Image
from .platforms import DEFAULT_PLATFORM, DEFAULT_PROTOCOL, get_platform, get_protocol
from .size_check import TooLarge, require_fit
from .toolchain import Toolchain, find_toolchain
from .window import Window

_log = logging.getLogger(__name__)

#: The package's C and assembly.
SOURCE_FOLDER = Path(__file__).resolve().parent / "src"


def build(
    target: PathLike | Sequence[PathLike],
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
    baud: int | None = None,
) -> Image:
    """Build firmware: the code under test, a harness that speaks SimpleSerial, and a board's HAL.

    Args:
        target: A built-in cipher's name, a `.py` circuit, or `.c` and `.S` files that define
            `masklab_target(output, input, key, random)`. A SimpleSerial `.elf` file is taken as it is.
        variant: Which implementation, such as `"masked"`. The default is `"fixsliced"` where the cipher has
            that on the platform, and `"masked"` for a circuit.
        platform: The board, by default `"CWLITEARM"`. For an ELF file, the default is a board that it suits.
        compiler: `"gcc"` or `"clang"`. The default is the platform's gcc if that is on PATH.
        optimize: `"speed"` for unrolled code, or `"size"` for loops. The default is speed, except on the
            CWNANO, and on RV32 for code that would not fit.
        settings: The variant's own choices, as a mapping or as texts of the form `NAME=VALUE`.
        window: What a capture records by default: `"cipher"`, `"key-schedule"`, `"all"` or `"rounds:A-B"`.
        protocol: The version of SimpleSerial, `"2.1"` by default or `"1.1"`. External firmware is asked.
        include_dirs: Folders of headers.
        defines: Macros, each `NAME` or `NAME=VALUE`.
        cflags: Further compiler flags for the code under test. The harness does not get them.
        cipher: The block cipher that your code claims to be. Its outputs are checked against that.
        shares: How many shares your code takes, 1 by default or 2.
        key_bytes: The size of one share of your code's key. The default is 16, or what `cipher` needs.
        input_bytes: The same for its input.
        output_bytes: The same for its output.
        random_bytes: The fresh random bytes that it gets in each call, by default 16.
        command: External firmware's command that takes the input, by default `"p"`.
        key_command: Its command that takes the key, by default `"k"`.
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
        baud=baud,
    )
    names = as_list(target)
    if not names:
        raise MasklabError("there is nothing to build; name a cipher or source files")
    if any(map(is_elf_name, names)):
        return _load_built(names, options)
    if options.describes_serial_commands:
        raise MasklabError(
            "`command=`, `key_command=` and `baud=` describe an ELF file that was built elsewhere"
        )
    toolchain = find_toolchain(compiler, get_platform(platform or DEFAULT_PLATFORM))
    if protocol and toolchain.platform.is_aarch64:
        raise MasklabError(f"`protocol=` does not apply: {toolchain.platform.name} has no serial line")
    return _build_to_fit(names, options, toolchain)


def _load_built(names: Sequence[str], options: BuildOptions) -> Image:
    build_options = (options.variant, options.compiler, options.optimize, options.choices, options.flags)
    if len(names) > 1 or any(build_options):
        raise MasklabError("an ELF file is already built; drop the other files and the options of a build")
    image = load_elf(names[0], options)
    if options.window == "cipher":  # the default, so a file that masklab built keeps its own window
        return image
    return replace(image, window=Window.parse(options.window, image.rounds))


def _build_for(goal: str, names: Sequence[str], options: BuildOptions, toolchain: Toolchain) -> Image:
    platform = toolchain.platform
    flags = (OPTIMIZE[goal], *options.flags)
    target = choose_target(names, options, goal, platform)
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
    )
    image = replace(image, window=Window.parse(options.window, image.rounds))
    image = replace(image, elf=compile_and_link(target, image, toolchain, SOURCE_FOLDER))
    require_fit(image)
    return stamp(image)


def _build_to_fit(names: Sequence[str], options: BuildOptions, toolchain: Toolchain) -> Image:
    """Build for the goal. If the code is too long, find out whether building for size would cure that."""
    goal = choose_goal(options.optimize, toolchain.platform)
    try:
        return _build_for(goal, names, options, toolchain)
    except TooLarge as error:
        if goal == "size" or not error.flash_only:
            raise
        _log.debug("Building again for size, since %s", error)
        try:
            smaller = _build_for("size", names, options, toolchain)
        except TooLarge:
            raise error from None
        # RV32's unrolled code often does not fit, so there the default gives way.
        if options.optimize is None and toolchain.platform.architecture == "rv32":
            return smaller
        raise TooLarge(
            f'{error}, and with `optimize="size"` it fits here, in {len(smaller.flash):,} bytes'
        ) from None


def image_or_recipe(target: Sequence[str], options: Mapping[str, Any]) -> Image | Callable[[str], Image]:
    """What `capture.ChipWhisperer` takes: the image, unless the scope has yet to name the platform."""
    if "platform" in options or is_elf_name(target[0]):
        return build(target, **options)
    return lambda platform: build(target, platform=platform, **options)
