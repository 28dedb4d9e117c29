"""What zig makes of the extensions for each system. Nothing that is built here is run."""

import re
import runpy
import shutil
import subprocess
import sys
import sysconfig

import pytest
from elftools.elf.elffile import ELFFile
from helpers import ROOT, need

from masklab.capture import _engine
from masklab.firmware.toolchain import find_zig

SETUP_ZIG = runpy.run_path(str(ROOT / "setup_zig.py"))
MACOS = f"macos.{SETUP_ZIG['OLDEST_MACOS']}"
#: For each system, how its libraries start, and the code in their header for each processor.
FORMATS = {
    "linux-gnu.2.28": (b"\x7fELF", {"x86_64": 62, "aarch64": 183}),
    "linux-musl": (b"\x7fELF", {"x86_64": 62, "aarch64": 183}),
    MACOS: (b"\xcf\xfa\xed\xfe", {"x86_64": 7, "aarch64": 12}),
    "windows-gnu": (b"MZ", {"x86_64": 0x8664, "aarch64": 0xAA64}),
}
TARGETS = [f"{processor}-{system}" for system in FORMATS for processor in ("x86_64", "aarch64")]
EXTENSIONS = {
    "_engine": "capture/engine/src",
    "_kernels": "analysis/kernels",
    "_backend": "masking/backend/src",
    "_prover": "masking/proof/src",
    "_search": "masking/repair/src",
}

ARITHMETIC = """
#if defined(__AVX__) || defined(__SSE4_2__) || defined(__ARM_FEATURE_SVE)
#error "not every processor could run this"
#endif
#ifdef __x86_64__
__attribute__((target("avx2,fma")))
#endif
double compute(double a, double b, double c) { return __builtin_sqrt(a * b + c); }
"""
FUSED = r"\bv?fmadd"


def assembly(target, folder, *flags):
    need(find_zig(), "ziglang")
    (folder / "arithmetic.c").write_text(ARITHMETIC)
    zig = SETUP_ZIG["Zig"](find_zig(), target, folder / "cache")
    zig.run([*flags, "-S", folder / "arithmetic.c", "-o", folder / "arithmetic.s"])
    return (folder / "arithmetic.s").read_text()


@pytest.mark.parametrize("target", [SETUP_ZIG["host_target"](), "native", f"aarch64-{MACOS}"])
def test_zig_builds_for_any_processor_and_rounds_each_operation(target, tmp_path):
    text = assembly(target, tmp_path)
    assert not re.search(FUSED, text)
    assert re.search(r"\b(vsqrtsd|fsqrt)\b", text)
    assert not re.search(r"\b_?sqrt\b", text), "it calls the C library, to set errno"


def test_zig_would_fuse_a_product_and_a_sum_if_allowed(tmp_path):
    assert re.search(FUSED, assembly(SETUP_ZIG["host_target"](), tmp_path, "-ffp-contract=on"))


def test_the_zig_that_builds_is_the_one_that_we_depend_on():
    assert f'"{SETUP_ZIG["REQUIREMENT"]}"' in (ROOT / "pyproject.toml").read_text()


def python_headers(target, folder):
    """This Python's headers. Only pyconfig.h differs by system, so we write what the stable ABI needs."""
    headers = shutil.copytree(sysconfig.get_path("include"), folder / "include")
    lines = [
        "#define SIZEOF_INT __SIZEOF_INT__",
        "#define SIZEOF_LONG __SIZEOF_LONG__",
        "#define SIZEOF_LONG_LONG __SIZEOF_LONG_LONG__",
        "#define SIZEOF_SIZE_T __SIZEOF_SIZE_T__",
        "#define SIZEOF_VOID_P __SIZEOF_POINTER__",
        "#define SIZEOF_WCHAR_T __SIZEOF_WCHAR_T__",
        "#define HAVE_SSIZE_T 1",
        "#include <sys/types.h>",
    ]
    if "windows" in target:
        lines += ["#define MS_WINDOWS", "#define HAVE_DECLSPEC_DLL", "#define Py_ENABLE_SHARED 1"]
    else:
        lines += ["#define _GNU_SOURCE 1", "#define HAVE_PTHREAD_H 1"]
    (headers / "pyconfig.h").write_text("\n".join([*lines, ""]))
    return headers


def python_library(target, folder):
    """A stand-in for Windows' python3.lib. It has the names that this computer's extensions import."""
    names = set()
    for path in ROOT.glob("*/_*.abi3.so"):
        with path.open("rb") as file:
            symbols = ELFFile(file).get_section_by_name(".dynsym").iter_symbols()
            names |= {symbol.name for symbol in symbols if re.match("_?Py(?!Init)", symbol.name)}
    definition, library = folder / "python3.def", folder / "python3.lib"
    definition.write_text("\n".join(["LIBRARY python3.dll", "EXPORTS", *sorted(names), ""]))
    machine = "i386:x86-64" if target.startswith("x86_64") else "arm64"
    subprocess.run([find_zig(), "dlltool", "-m", machine, "-d", definition, "-l", library], check=True)
    return library


def processor_code(binary):
    """The low 16 bits of the field that names the processor, in an ELF, PE or Mach-O file."""
    if binary.startswith(b"\x7fELF"):
        offset = 18
    elif binary.startswith(b"MZ"):
        offset = binary.index(b"PE\0\0") + 4
    else:
        offset = 4
    return int.from_bytes(binary[offset : offset + 2], "little")


@pytest.mark.cross
@pytest.mark.parametrize("target", TARGETS)
def test_every_extension_compiles_and_links_without_a_warning(target, tmp_path):
    need(find_zig(), "ziglang")
    need(_engine.__file__.endswith(".abi3.so") and sys.platform == "linux", "Python 3.11 or later on Linux")
    zig = SETUP_ZIG["Zig"](find_zig(), target, tmp_path / "cache")
    options = ["-Wall", "-Wextra", "-Werror", "-DPy_LIMITED_API=0x030B0000", f"-I{ROOT / 'core/native'}"]
    options += ["-isystem", python_headers(target, tmp_path)]
    if "windows" in target:
        options.append(python_library(target, tmp_path))
    processor, system = target.split("-", 1)
    magic, codes = FORMATS[system]
    for name, folder in EXTENSIONS.items():
        output = tmp_path / f"{name}.{'pyd' if 'windows' in target else 'so'}"
        zig.build_extension([*sorted((ROOT / folder).glob("*.c")), *options], output)
        binary = output.read_bytes()
        assert binary.startswith(magic)
        assert processor_code(binary) == codes[processor]
        assert f"PyInit_{name}".encode() in binary
