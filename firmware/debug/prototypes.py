"""The prototype of a C function, as debug information gives it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from .source_lines import text_of

#: Values of DW_AT_encoding.
_FLOATS, _SIGNED = (3, 4), (5, 6)
#: The value of DW_AT_calling_convention for a function whose parameters the compiler has changed.
_NOT_CALLABLE = 3
_POINTER_BYTES = 4
_QUALIFIERS = ("DW_TAG_volatile_type", "DW_TAG_restrict_type", "DW_TAG_atomic_type")
_RECORDS = {"DW_TAG_structure_type": "struct", "DW_TAG_union_type": "union"}


@dataclass(frozen=True)
class CType:
    """A type of C.

    Attributes:
        kind: `void`, `integer`, `float`, `pointer`, `array`, `struct` or `other`.
        text: About what the source calls it.
        size: Its bytes, or 0 if they are not known.
        is_signed: Whether it is a signed integer.
        is_const: Whether it cannot be written.
        inner: What a pointer points at, an array's element, or a struct's first member.
    """

    kind: str
    text: str
    size: int = 0
    is_signed: bool = False
    is_const: bool = False
    inner: "CType | None" = None


class Parameter(NamedTuple):
    """One parameter. Its name may be empty."""

    name: str
    type: CType

    def __str__(self) -> str:
        return f"{self.type.text} {self.name}".replace("* ", "*").strip()


class Prototype(NamedTuple):
    """What a function takes and returns. It `is_callable` unless the compiler has changed its parameters."""

    result: CType
    parameters: tuple[Parameter, ...]
    is_variadic: bool
    is_callable: bool

    def declaring(self, name: str) -> str:
        parameters = [*map(str, self.parameters), *(["..."] if self.is_variadic else [])]
        return f"{Parameter(name, self.result)}({', '.join(parameters) or 'void'})"


def _value(die: Any, attribute: str, default: Any = 0) -> Any:
    return die.attributes[attribute].value if attribute in die.attributes else default


def _name(die: Any) -> str:
    return text_of(_value(die, "DW_AT_name", b""))


def _children(die: Any, tag: str) -> Iterator[Any]:
    return (child for child in die.iter_children() if child.tag == tag)


def _array_length(die: Any) -> int:
    """The product of its dimensions, or 0 if one is open or varies."""
    lengths = []
    for bounds in _children(die, "DW_TAG_subrange_type"):
        given = bounds.attributes.get("DW_AT_count") or bounds.attributes.get("DW_AT_upper_bound")
        is_constant = given and ("data" in given.form or given.form == "DW_FORM_implicit_const")
        lengths.append(given.value + (given.name == "DW_AT_upper_bound") if is_constant else 0)
    return int(math.prod(lengths))


def _type_of(owner: Any, is_member: bool = False) -> CType:
    """The type that an entry has. A member's pointers are not followed, since they may lead back to it."""
    if "DW_AT_type" not in owner.attributes:
        return CType("void", "void")
    die = owner.get_DIE_from_attribute("DW_AT_type")
    size = int(_value(die, "DW_AT_byte_size"))
    if die.tag in ("DW_TAG_base_type", "DW_TAG_enumeration_type"):
        encoding = _value(die, "DW_AT_encoding")
        return CType("float" if encoding in _FLOATS else "integer", _name(die), size, encoding in _SIGNED)
    if die.tag in _RECORDS:
        first = next(_children(die, "DW_TAG_member"), None)
        inner = _type_of(first, is_member=True) if first else None
        return CType("struct", f"{_RECORDS[die.tag]} {_name(die)}".strip(), size, inner=inner)
    if die.tag == "DW_TAG_pointer_type" and is_member:
        return CType("other", "pointer", _POINTER_BYTES)
    inner = _type_of(die, is_member)
    match die.tag:
        case "DW_TAG_pointer_type":
            return CType("pointer", f"{inner.text} *", _POINTER_BYTES, inner=inner)
        case "DW_TAG_array_type":
            length = _array_length(die)
            text = f"{inner.text}[{length or ''}]"
            return CType("array", text, length * inner.size, is_const=inner.is_const, inner=inner)
        case "DW_TAG_typedef":
            return replace(inner, text=_name(die))
        case "DW_TAG_const_type" if inner.kind != "pointer" and not inner.is_const:
            return replace(inner, text=f"const {inner.text}", is_const=True)
    return inner if die.tag in (*_QUALIFIERS, "DW_TAG_const_type") else CType("other", "function")


def find_prototype(dwarf: Any, name: str) -> Prototype | None:
    """That of a function's definition or, failing that, of a declaration. A global one comes first."""
    found = [
        die
        for unit in dwarf.iter_CUs()
        for die in _children(unit.get_top_DIE(), "DW_TAG_subprogram")
        if _value(die, "DW_AT_prototyped") and _name(die) == name
    ]
    if not found:
        return None
    die = min(found, key=lambda die: (not _value(die, "DW_AT_external"), _value(die, "DW_AT_declaration")))
    return Prototype(
        result=_type_of(die),
        parameters=tuple(
            Parameter(_name(each), _type_of(each)) for each in _children(die, "DW_TAG_formal_parameter")
        ),
        is_variadic=any(_children(die, "DW_TAG_unspecified_parameters")),
        is_callable=_value(die, "DW_AT_calling_convention") != _NOT_CALLABLE,
    )
