"""What a build needs to know about each processor architecture."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Architecture:
    """How code for one architecture is compiled, linked and recognised.

    Attributes:
        name: As `Platform.architecture` gives it.
        elf_machine: The `e_machine` of its ELF files.
        elf_bits: Whether those files are of the 32-bit or the 64-bit class.
        gcc: The name of its cross gcc.
        clang_target: clang's `--target`.
        zig_target: The `-target` with which Zig builds the run-time helpers.
        zig_cpu: Gives Zig's name for a platform's cpu.
        machine_flags: The flags for both compilers. `{cpu}` stands for the platform's cpu.
        entry_symbol: Where the program starts.
        harness_sources: The harness's files for it alone: what runs first, and any measured call.
        has_generator: Whether the masking compiler has a back end for it.
        gcc_link_flags: What gcc's link needs besides `machine_flags`.
    """

    name: str
    elf_machine: str
    elf_bits: int
    gcc: str
    clang_target: str
    zig_target: str
    zig_cpu: Callable[[str], str]
    machine_flags: str
    entry_symbol: str
    harness_sources: tuple[str, ...]
    has_generator: bool
    gcc_link_flags: str = ""


_THUMB = Architecture(
    name="thumb",
    elf_machine="EM_ARM",
    elf_bits=32,
    gcc="arm-none-eabi-gcc",
    clang_target="thumb-none-eabi",
    zig_target="thumb-freestanding-eabi",
    zig_cpu=lambda cpu: cpu.replace("-", "_"),
    machine_flags="-mcpu={cpu} -mthumb -mfloat-abi=soft",
    entry_symbol="masklab_reset",
    harness_sources=("hal/cortex_m.c", "harness/call_thumb.S"),
    has_generator=True,
)
_RV32 = Architecture(
    name="rv32",
    elf_machine="EM_RISCV",
    elf_bits=32,
    gcc="riscv64-unknown-elf-gcc",
    clang_target="riscv32-unknown-elf",
    zig_target="riscv32-freestanding-none",
    zig_cpu=lambda cpu: "+".join(["generic_rv32", *cpu.removeprefix("rv32i")]),
    # With no relaxation and no global pointer, the linker changes no instruction.
    machine_flags="-march={cpu} -mabi=ilp32 -mno-relax -msmall-data-limit=0",
    entry_symbol="masklab_start",
    harness_sources=("hal/rv32.S", "harness/call_rv32.S"),
    has_generator=True,
)
# This gcc is for Linux, and some distributions' defaults would need its loader and its C library.
_AARCH64 = Architecture(
    name="aarch64",
    elf_machine="EM_AARCH64",
    elf_bits=64,
    gcc="aarch64-linux-gnu-gcc",
    clang_target="aarch64-none-elf",
    zig_target="aarch64-freestanding-none",
    zig_cpu=lambda cpu: "generic",
    machine_flags=(
        "-march={cpu} -fno-pie -fno-stack-protector -fno-asynchronous-unwind-tables -mno-outline-atomics "
        "-mbranch-protection=none"
    ),
    entry_symbol="masklab_start",
    harness_sources=("hal/aarch64.S",),
    has_generator=False,
    gcc_link_flags="-static -no-pie -Wl,--build-id=none",
)
ARCHITECTURES = {architecture.name: architecture for architecture in (_THUMB, _RV32, _AARCH64)}
