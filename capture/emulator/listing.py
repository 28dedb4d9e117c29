"""`Listing`: machine code as a reader wants to see it, disassembled and with its source lines."""

import re
import threading
from collections.abc import Callable
from pathlib import Path

import capstone

from ...core.traces.source import CodeLocation
from ...firmware.debug.source_lines import Located

#: Gives what is known of the source of the instruction at an address.
Locator = Callable[[int], Located | None]

_DISASSEMBLERS = {
    "thumb": (capstone.CS_ARCH_ARM, capstone.CS_MODE_THUMB | capstone.CS_MODE_MCLASS),
    "rv32": (capstone.CS_ARCH_RISCV, capstone.CS_MODE_RISCV32 | capstone.CS_MODE_RISCVC),
    "aarch64": (capstone.CS_ARCH_ARM64, capstone.CS_MODE_ARM),
}
LONGEST_INSTRUCTION_BYTES = 4
_REGISTER_NAMES = {"sb": "r9", "sl": "r10", "fp": "r11", "ip": "r12"}


def _shorten(file: str) -> str:
    """A user's file as they would name it from here."""
    path = Path(file)
    return str(path.relative_to(Path.cwd())) if path.is_relative_to(Path.cwd()) else file


class Listing:
    """The instructions in `flash`, whose first byte has the address `start`."""

    def __init__(self, start: int, flash: bytes, architecture: str, locate: Locator) -> None:
        self.start = start
        self.flash = flash
        self._locate = locate
        self._disassembler = capstone.Cs(*_DISASSEMBLERS[architecture])
        self._is_thumb = architecture == "thumb"
        self._texts: dict[int, str] = {}
        self._locations: dict[int, CodeLocation] = {}
        self._lock = threading.Lock()  # neither the disassembler nor the ELF reader is safe in threads

    def code(self, address: int) -> bytes:
        """Enough bytes for any instruction at that address, or fewer outside the flash."""
        offset = address - self.start
        return self.flash[offset : offset + LONGEST_INSTRUCTION_BYTES] if offset >= 0 else b""

    def _disassemble(self, code: bytes, address: int, count: int) -> dict[int, str]:
        with self._lock:
            listing = self._disassembler.disasm_lite(code, address, count)
            return {
                at: f"{mnemonic} {self._numbered(operands)}".strip() for at, _, mnemonic, operands in listing
            }

    def _numbered(self, operands: str) -> str:
        """With r9 to r12 under the names that source code gives them."""
        if not self._is_thumb:
            return operands
        return re.sub(r"\w+", lambda word: _REGISTER_NAMES.get(word[0], word[0]), operands)

    def _as_data(self, code: bytes) -> str:
        """The text of bytes that are no instruction."""
        return f".short {int.from_bytes(code[:2], 'little'):#06x}"

    def text(self, address: int) -> str:
        """The instruction in assembly language."""
        if address not in self._texts:
            code = self.code(address)
            self._texts[address] = self._disassemble(code, address, 1).get(address, self._as_data(code))
        return self._texts[address]

    def _source_of(self, address: int) -> Located:
        with self._lock:
            return self._locate(address) or Located()

    def instruction(self, address: int) -> CodeLocation:
        """The instruction's text, with its source file and line."""
        if address not in self._locations:
            found = self._source_of(address)
            self._locations[address] = CodeLocation(
                address,
                self.text(address),
                file=found.file and _shorten(found.file),
                line=found.line,
                call_sites=tuple((_shorten(file), line) for file, line in found.call_sites),
                function=found.function,
                source=found.source,
            )
        return self._locations[address]

    def describe(self, address: int) -> str:
        """The instruction as a message names it."""
        instruction = self.instruction(address)
        description = f"`{instruction.text}` at {address:#010x}"
        return f"{description} ({instruction.place})" if instruction.file else description
