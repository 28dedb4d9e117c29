"""The AVX-512 kernels on an emulated Tiger Lake, since the machine that runs the tests may lack them.

The paths differ only in these kernels, so what the other tests show for the portable path carries over.
"""

import platform
import shutil
import subprocess
from collections import Counter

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


def test_every_kernel_agrees_with_the_portable_one(tmp_path):
    need(shutil.which("bochs") and shutil.which("gcc") and platform.machine() == "x86_64", "Bochs on x86-64")

    def run(*command):
        subprocess.run(command, cwd=tmp_path, check=True)

    engine, kernels, here = (
        ROOT / "capture/engine/src",
        ROOT / "analysis/kernels",
        ROOT / "tests/support/avx512",
    )
    sources = [here / "compare.c", engine / "noise.c", ROOT / "firmware/src/harness/string.c"]
    sources += [
        f"{stem}_{path}.c"
        for stem in (engine / "kernels", kernels / "sums")
        for path in ("portable", "avx512")
    ]
    flags = ["-O3", "-std=gnu11", "-ffp-contract=off", "-fno-math-errno", "-msse4.1", "-fno-stack-protector"]
    flags += [f"-I{folder}" for folder in (engine, kernels, ROOT / "core/native")]
    (tmp_path / "flat.ld").write_text(
        "SECTIONS { .all 0x10000 : { *(.text.start) *(.text* .rodata* .data* .got* .bss*) }"
        " /DISCARD/ : { *(*) } }"
    )
    flat = ["-static", "-nostdlib", "-fno-pie", "-no-pie", "-Wl,--oformat=binary,--build-id=none"]
    run("gcc", *flags, "-U_FORTIFY_SOURCE", *flat, "-T", "flat.ld", *sources, "-lgcc", "-o", "program.img")
    run("gcc", *flat, "-Wl,-Ttext=0x7c00,-e0x7c00", here / "boot.S", "-o", "boot.img")
    parts = [(tmp_path / name).read_bytes() for name in ("boot.img", "program.img")]
    (tmp_path / "floppy.img").write_bytes(b"".join(parts).ljust(1440 * 1024, b"\0"))
    (tmp_path / "machine.txt").write_text(MACHINE)
    (tmp_path / "go.txt").write_text("continue\nquit\n")

    command = [shutil.which("bochs"), "-q", "-f", "machine.txt", "-rc", "go.txt"]
    environment = {"TERM": "xterm", "PATH": "/usr/bin:/bin"}
    result = subprocess.run(
        command, cwd=tmp_path, env=environment, input=b"", capture_output=True, timeout=120
    )
    lines = Counter(result.stdout.decode(errors="replace").splitlines())
    assert lines["finished"] and lines["same dispatch"] and lines["same operation"] == 28, result
    assert {line: count for line, count in lines.items() if "DIFFERENT" in line} == {"DIFFERENT control": 2}
