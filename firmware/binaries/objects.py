"""Object files and archives that were compiled elsewhere."""

import io
import re
from pathlib import Path
from typing import Any, NamedTuple

from elftools.elf.elffile import ELFFile

from ...core.errors import MasklabError
from ..architectures import ARCHITECTURES
from ..platforms import Platform

OBJECT_SUFFIXES = (".o", ".a")
MAX_OBJECT_BYTES = 256 << 20
#: In an archive, each member follows a header that ends in its size and these two characters.
_ELF_MEMBER = re.compile(rb"(\d{1,10}) *`\n(?=\x7fELF)")
_HEADER_END_BYTES = 12
_ARCHIVE, _THIN_ARCHIVE = b"!<arch>\n", b"!<thin>\n"
#: The values of the build attribute Tag_CPU_arch for ARMv7-M and ARMv7E-M, and for ARMv6-M.
_ARMV7M, _ARMV7EM, _ARMV6M = 10, 13, (11, 12)
#: The value of Tag_ABI_VFP_args for floats in the FPU's registers.
_VFP_ARGUMENTS = 1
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
    if not file.little_endian:
        return "it is big-endian"
    if file["e_type"] != "ET_REL":
        return "it is linked already"
    if platform.architecture == "thumb" and (version := _arm_attribute(file, "TAG_CPU_ARCH")) is not None:
        is_for_applications = _arm_attribute(file, "TAG_CPU_ARCH_PROFILE") in (ord("A"), ord("R"))
        if is_for_applications or version not in (_ARMV7M, _ARMV7EM, *_ARMV6M):
            return "it is for an Arm processor that is no Cortex-M0, M3 or M4"
        if platform.processor.is_armv6m and version not in _ARMV6M:
            return "it is for a Cortex-M3 or M4"
        if platform.cpu == "cortex-m3" and version == _ARMV7EM:
            return "it is for a Cortex-M4"
        if not platform.has_fpu and _arm_attribute(file, "TAG_ABI_VFP_ARGS") == _VFP_ARGUMENTS:
            return "it passes floats in the FPU's registers, and this chip has no FPU"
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
    if data.startswith(_THIN_ARCHIVE):
        raise MasklabError(f"{path} is a thin archive, which only names its objects; give those instead")
    if not data.startswith(_ARCHIVE):
        return [data]
    members = []
    for member in _ELF_MEMBER.finditer(data):
        size = data[member.end() - _HEADER_END_BYTES : member.end() - 2].strip()
        if size.isdigit():
            members.append(data[member.end() : member.end() + int(size)])
    if not members:
        raise MasklabError(f"the archive {path} holds no ELF object")
    return members


class Contents(NamedTuple):
    """The names of the functions that one object defines, and of all the symbols that it defines or uses."""

    functions: set[str]
    mentioned: set[str]
    #: The functions that a compiler may have inlined, with no debug information to tell of it.
    opaque: set[str]


def _contents(file: Any) -> Contents:
    symbols = [each for table in file.iter_sections("SHT_SYMTAB") for each in table.iter_symbols()]
    defined = [each for each in symbols if each["st_info"]["type"] == "STT_FUNC" and each["st_size"]]
    is_opaque = file.get_section_by_name(".comment") and not file.get_section_by_name(".debug_info")
    return Contents(
        functions={each.name for each in defined},
        mentioned={each.name for each in symbols},
        opaque={each.name for each in defined if is_opaque and each["st_info"]["bind"] != "STB_WEAK"},
    )


def contents_of(path: Path) -> list[Contents]:
    """What an object holds, or each object in an archive."""
    members = members_of(path)
    try:
        return [_contents(ELFFile(io.BytesIO(data))) for data in members]
    except Exception:  # on a damaged file, pyelftools fails in every way that Python has
        raise MasklabError(f"cannot read the symbols of {path}: it is damaged, or is no ELF object") from None


def require_suitable(path: Path, platform: Platform) -> None:
    """Refuse an object or an archive that is damaged, or is for another processor."""
    for data in members_of(path):
        try:
            misfit = _misfit(ELFFile(io.BytesIO(data)), platform)
        except Exception:  # on a damaged file, pyelftools fails in every way that Python has
            misfit = "it is no ELF object or archive, or it is damaged"
        if misfit:
            raise MasklabError(f"cannot use {path} on {platform.name}, which has a {platform.cpu}: {misfit}")
