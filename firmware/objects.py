"""Object files and archives that were compiled elsewhere."""

import io
import re
from pathlib import Path
from typing import Any

from elftools.elf.elffile import ELFFile

from ..core.errors import MasklabError
from .architectures import ARCHITECTURES
from .platforms import Platform

OBJECT_SUFFIXES = (".o", ".a")
MAX_OBJECT_BYTES = 256 << 20
#: In an archive, each member follows a header that ends in its size and these two characters.
_ELF_MEMBER = re.compile(rb"(\d{1,10}) *`\n(?=\x7fELF)")
_HEADER_END_BYTES = 12
_ARCHIVES = (b"!<arch>\n", b"!<thin>\n")
#: The values of the build attribute Tag_CPU_arch for ARMv7-M and ARMv7E-M, and for ARMv6-M.
_ARMV7M, _ARMV6M = (10, 13), (11, 12)
#: The bits of a RISC-V file's flags for compressed instructions, and for floats in registers of their own.
_COMPRESSED, _HARD_FLOAT = 1, 6


def _arm_attribute(file: Any, tag: str) -> int | None:
    section = file.get_section_by_name(".ARM.attributes")
    for part in section.iter_subsections() if section else ():
        for attributes in part.iter_subsubsections():
            for attribute in attributes.iter_attributes(tag):
                return int(attribute.value)
    return None


def _misfit(file: Any, platform: Platform) -> str | None:
    """Why a platform cannot run an object, or None if it may."""
    architecture = ARCHITECTURES[platform.architecture]
    if (file["e_machine"], file.elfclass) != (architecture.elf_machine, architecture.elf_bits):
        return f"it is for {file.get_machine_arch()} with {file.elfclass} bits"
    if file["e_type"] != "ET_REL":
        return "it is linked already"
    if platform.architecture == "thumb" and (version := _arm_attribute(file, "TAG_CPU_ARCH")) is not None:
        is_for_applications = _arm_attribute(file, "TAG_CPU_ARCH_PROFILE") in (ord("A"), ord("R"))
        if is_for_applications or version not in (*_ARMV7M, *_ARMV6M):
            return "it is for an Arm processor that is no Cortex-M0, M3 or M4"
        if platform.processor.is_armv6m and version not in _ARMV6M:
            return "it is for a Cortex-M3 or M4"
    if platform.architecture == "rv32" and file["e_flags"] & _HARD_FLOAT:
        return "it passes floats in the FPU's registers"
    if platform.architecture == "rv32" and file["e_flags"] & _COMPRESSED and not platform.cpu.endswith("c"):
        return "it has compressed instructions"
    return None


def members_of(path: Path) -> list[bytes]:
    """The ELF files in an archive, or the one object."""
    if path.stat().st_size > MAX_OBJECT_BYTES:
        raise MasklabError(f"{path} is larger than the limit of {MAX_OBJECT_BYTES >> 20} MB")
    data = path.read_bytes()
    if not data.startswith(_ARCHIVES):
        return [data]
    members = []
    for member in _ELF_MEMBER.finditer(data):
        size = data[member.end() - _HEADER_END_BYTES : member.end() - 2].strip()
        if size.isdigit():
            members.append(data[member.end() : member.end() + int(size)])
    return members


def require_suitable(path: Path, platform: Platform) -> None:
    """Refuse an object or an archive that is damaged, or is for another processor."""
    for data in members_of(path):
        try:
            misfit = _misfit(ELFFile(io.BytesIO(data)), platform)
        except Exception:  # on a damaged file, pyelftools fails in every way that Python has
            misfit = "it is no ELF object or archive, or it is damaged"
        if misfit:
            raise MasklabError(f"cannot use {path} on {platform.name}, which has a {platform.cpu}: {misfit}")
