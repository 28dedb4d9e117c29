"""Helpers for tests of described functions."""

import subprocess

import numpy as np
import pytest
from helpers import need_gcc, slow_unless

from masklab import capture, firmware
from masklab.firmware.platforms import get_platform
from masklab.firmware.toolchain import find_toolchain, find_zig

PROCESSORS = ("CWLITEARM", "cortex-m3", "cortex-m0", "rv32", "CW308_NEORV32")


def on_each_processor(*quick):
    """Parametrises `platform` and `compiler`. Only the `quick` pairs are in `make test`."""
    pairs = [
        slow_unless((platform, compiler) in quick, platform, compiler)
        for platform in PROCESSORS
        for compiler in ("gcc", "clang")
    ]
    return pytest.mark.parametrize(("platform", "compiler"), pairs)


def bench_for(function, platform=None, compiler=None, **options):
    if compiler:
        need_gcc(platform or "CWLITEARM", compiler)
    return capture.Simulator(firmware.build(function, platform=platform, compiler=compiler, **options))


def results_of(bench, **arguments):
    """Those of one call, as lists."""
    return {name: np.ravel(value).tolist() for name, value in bench.call(arguments, seed=1).results.items()}


def compiled(source, platform="CWLITEARM", compiler="clang", flags=("-O2",)):
    """An object file, as a user's own build would make it."""
    need_gcc(platform, compiler)
    output = source.with_suffix(".o")
    find_toolchain(compiler, get_platform(platform)).compile(source, output, ["-ffreestanding", *flags])
    return output


def archived(path, *objects):
    subprocess.run([find_zig(), "ar", "rcs", path, *objects], check=True)
    return path


def linked(path, objects, entry, code=0x0800_0000, data=0x2000_0000):
    """A linked ELF file that knows nothing of masklab."""
    script = path.with_suffix(".ld")
    script.write_text(
        f"SECTIONS {{ . = {code:#x}; .text : {{ *(.text*) *(.rodata*) }} "
        f". = {data:#x}; .data : {{ *(.data* .sdata*) }} .bss : {{ *(.bss* .sbss*) }} "
        "/DISCARD/ : { *(.ARM.exidx*) *(.eh_frame*) } }"
    )
    subprocess.run([find_zig(), "ld.lld", "-T", script, f"--entry={entry}", *objects, "-o", path], check=True)
    return path
