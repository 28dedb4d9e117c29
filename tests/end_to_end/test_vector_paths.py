"""The AVX-512 and NEON kernels on emulated processors, since the machine that runs the tests may lack them.

The paths differ only in these kernels, so what the other tests show for the portable path carries over.
It is built with fused multiply-adds here, as the others have, so that every bit must agree.
"""

import platform
import shutil
import subprocess
from collections import Counter

import pytest
from helpers import ROOT, need

MACHINE = """
cpu: model=tigerlake, reset_on_triple_fault=0
memory: guest=8, host=8
display_library: term
floppya: 1_44=floppy.img, status=inserted
boot: floppy
port_e9_hack: enabled=1
speaker: enabled=0
sound: driver=dummy
panic: action=fatal
log: log.txt
"""
ENGINE, KERNELS, HERE = (
    ROOT / "capture/engine/src",
    ROOT / "analysis/kernels",
    ROOT / "tests/support/vector_paths",
)
FLAGS = ["-O3", "-std=gnu11", "-ffp-contract=off", "-fno-math-errno"]
FLAGS += [f"-I{folder}" for folder in (ENGINE, KERNELS, ROOT / "core/native")]


def sources_of(path):
    stems = (ENGINE / "kernels", ENGINE / "noise", KERNELS / "sums")
    return [HERE / "compare.c", *(f"{stem}_{each}.c" for stem in stems for each in ("portable", path))]


def require_agreement(result):
    lines = Counter(result.stdout.decode(errors="replace").splitlines())
    assert lines["finished"] and lines["same dispatch"] and lines["same operation"] == 28, result
    assert {line: count for line, count in lines.items() if "DIFFERENT" in line} == {"DIFFERENT control": 2}


@pytest.mark.catalogue
def test_every_avx512_kernel_agrees_with_the_portable_one(tmp_path):
    need(shutil.which("bochs") and shutil.which("gcc") and platform.machine() == "x86_64", "Bochs on x86-64")

    def run(*command):
        subprocess.run(command, cwd=tmp_path, check=True)

    sources = [*sources_of("avx512"), ROOT / "firmware/src/harness/string.c"]
    flags = [*FLAGS, "-mfma", "-fno-stack-protector"]
    (tmp_path / "flat.ld").write_text(
        "SECTIONS { .all 0x10000 : { *(.text.start) *(.text* .rodata* .data* .got* .bss*) }"
        " /DISCARD/ : { *(*) } }"
    )
    flat = ["-static", "-nostdlib", "-fno-pie", "-no-pie", "-Wl,--oformat=binary,--build-id=none"]
    run("gcc", *flags, "-U_FORTIFY_SOURCE", *flat, "-T", "flat.ld", *sources, "-lgcc", "-o", "program.img")
    run("gcc", *flat, "-Wl,-Ttext=0x7c00,-e0x7c00", HERE / "boot.S", "-o", "boot.img")
    parts = [(tmp_path / name).read_bytes() for name in ("boot.img", "program.img")]
    (tmp_path / "floppy.img").write_bytes(b"".join(parts).ljust(1440 * 1024, b"\0"))
    (tmp_path / "machine.txt").write_text(MACHINE)
    (tmp_path / "go.txt").write_text("continue\nquit\n")

    command = [shutil.which("bochs"), "-q", "-f", "machine.txt", "-rc", "go.txt"]
    environment = {"TERM": "xterm", "PATH": "/usr/bin:/bin"}
    result = subprocess.run(
        command, cwd=tmp_path, env=environment, input=b"", capture_output=True, timeout=120
    )
    require_agreement(result)


@pytest.mark.catalogue
def test_every_neon_kernel_agrees_with_the_portable_one(tmp_path):
    need(shutil.which("aarch64-linux-gnu-gcc") and shutil.which("qemu-aarch64"), "gcc and QEMU for arm64")
    program = tmp_path / "compare"
    warnings = ["-Wall", "-Wextra", "-Werror", "-Wno-missing-field-initializers"]
    command = [
        "aarch64-linux-gnu-gcc",
        *FLAGS,
        *warnings,
        "-static",
        *sources_of("neon"),
        "-lm",
        "-o",
        program,
    ]
    subprocess.run(command, check=True)
    require_agreement(subprocess.run(["qemu-aarch64", program], capture_output=True, timeout=120))
