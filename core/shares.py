"""Sharings: the one home of splitting a value into shares, and of joining them again.

Values are bytes, [call, byte], which a sharing reads as little-endian elements of one type. The *masks* of
a value are all that its shares need besides the value itself. Share 0 depends on both, and each other share
is one mask.

In memory, shares lie in *pieces* of equal size, back to back. Each share is a piece of its own, unless the
shares are interleaved or the sharing is the user's. Then there is one piece.
"""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any, TypeAlias

import numpy as np

from .arrays import Array, Bytes
from .errors import MasklabError
from .parsing import whole_number
from .user_code import call_users

MAX_SHARES = 8
#: Gives so many rows of so many uniform bytes. Where None stands for it, the masks are off.
Draw: TypeAlias = Callable[[int, int], Bytes]
ElementType: TypeAlias = np.dtype[Any]
#: A mask for any other modulus is the remainder of 64 random bits, whose bias is then under 2^-32.
_LARGEST_ODD_MODULUS = 1 << 32
_SEED_BYTES = 32


def elements(data: Bytes, dtype: ElementType) -> Array:
    """Bytes as elements of that type, [call, element]."""
    return np.ascontiguousarray(data).view(dtype)


def as_bytes(values: Array, dtype: ElementType) -> Bytes:
    """Whole numbers [call, ...] as elements of that type, in bytes. What does not fit wraps round."""
    return np.ascontiguousarray(values.astype(dtype, copy=False).reshape(len(values), -1)).view(np.uint8)


def unsigned(dtype: ElementType) -> ElementType:
    return np.dtype(f"<u{dtype.itemsize}")


def draw_from(generator: np.random.Generator) -> Draw:
    return lambda rows, size: generator.integers(256, size=(rows, size), dtype=np.uint8)


def uniform_below(draw: Draw, bound: int, calls: int, count: int) -> Array:
    """Uniform uint64 values from 0 up to `bound`, [call, element]."""
    words = elements(draw(calls, 8 * count), np.dtype("<u8"))
    return words % np.uint64(bound) if bound < 1 << 64 else words


class _NoRandomness:
    """Stands in for a NumPy generator while the masks are off."""

    def integers(
        self, low: Any, high: Any = None, size: Any = None, dtype: Any = np.int64, endpoint: bool = False
    ) -> Array:
        shape = np.shape(low) if size is None else size
        return np.full(shape, 0 if high is None else np.clip(0, low, np.subtract(high, not endpoint)), dtype)

    def bytes(self, length: int) -> bytes:
        return bytes(length)

    def __getattr__(self, name: str) -> Any:
        raise MasklabError(f"with the masks off, the generator has only `integers` and `bytes`, not `{name}`")


@dataclass(frozen=True, eq=False)
class Sharing:
    """A way of your own to split a value into shares, such as a bitsliced one.

    `tvla`, `snr` and `dudect` take any sharing. `verify` must know its algebra, so it answers `unknown`.

    Attributes:
        shares: The number of shares, from 2 to 8.
        split: `split(values, rng)` gives what lies in memory. `values` is an int64 array [trace, element],
            and `rng` a NumPy generator, whose `integers` and `bytes` give zeros while the masks are off.
            The result may have any shape that begins with the trace. An int64 array is stored as the
            argument's type, and any other as it is.
        join: `join(stored)` gives the values again, from an array like the one that `split` returns.
    """

    shares: int
    split: Callable[[Array, Any], Array]
    join: Callable[[Array], Array]

    def __post_init__(self) -> None:
        whole_number(self.shares, "the number of shares", 2, MAX_SHARES)
        if not (callable(self.split) and callable(self.join)):
            raise MasklabError("a Sharing takes the number of shares, and the functions `split` and `join`")

    def _split(self, values: Array, rng: Any) -> Array:
        stored = np.asarray(call_users(self.split, "`split`", values.astype(np.int64), rng))
        if stored.dtype.kind not in "iu" or stored.shape[:1] != values.shape[:1] or not stored.size:
            raise MasklabError(
                f"`split` must return whole numbers with a row for each of the {len(values)} traces, "
                f"not {stored.dtype} of the shape {stored.shape}"
            )
        return stored

    def _example(self, dtype: ElementType, count: int) -> tuple[Array, ElementType]:
        """What `split` returns for one call, and the type that it is stored as."""
        stored = self._split(np.zeros((1, count), dtype), np.random.default_rng(0))
        return stored, dtype if stored.dtype == np.int64 else stored.dtype.newbyteorder("<")

    @property
    def pieces(self) -> int:
        return 1

    def stored_bytes(self, dtype: ElementType, count: int) -> int:
        example, stored_type = self._example(dtype, count)
        return example.size * stored_type.itemsize

    def mask_bytes(self, dtype: ElementType, count: int) -> int:
        return self.stored_bytes(dtype, count)

    def draw_masks(self, values: Bytes, dtype: ElementType, draw: Draw | None) -> Bytes:
        """Its masks cannot be told from the rest, so they are all that is stored."""
        rng = np.random.default_rng(draw(1, _SEED_BYTES)[0]) if draw else _NoRandomness()
        plain = elements(values, dtype)
        stored = as_bytes(self._split(plain, rng), self._example(dtype, plain.shape[1])[1])
        if not np.array_equal(self.joined([stored], dtype, plain.shape[1]), values):
            raise MasklabError("`join` does not give back the values that `split` was given")
        return stored

    def to_pieces(self, values: Bytes, masks: Bytes, dtype: ElementType) -> list[Bytes]:
        return [masks]

    def masks_in(self, pieces: list[Bytes], dtype: ElementType) -> Bytes:
        return pieces[0]

    def joined(self, pieces: list[Bytes], dtype: ElementType, count: int) -> Bytes:
        example, stored_type = self._example(dtype, count)
        stored = elements(pieces[0], stored_type).astype(example.dtype).reshape(-1, *example.shape[1:])
        values = np.asarray(call_users(self.join, "`join`", stored))
        if values.size != len(stored) * count:
            raise MasklabError(
                f"`join` must return {count} values for each trace, not the shape {values.shape}"
            )
        return as_bytes(values.reshape(len(stored), count), dtype)


@dataclass(frozen=True)
class _Regular:
    """Shares that have as many elements as their value, and the same type."""

    shares: int
    _: KW_ONLY
    interleaved: bool | int = False

    def __post_init__(self) -> None:
        whole_number(self.shares, "the number of shares", 1, MAX_SHARES)
        whole_number(self.interleaved, "`interleaved=`", 0, 1 << 16)

    @property
    def pieces(self) -> int:
        return 1 if self.interleaved else self.shares

    def check(self, dtype: ElementType, count: int) -> None:
        """Refuse elements that it cannot share."""
        if self.interleaved and count % self.interleaved:
            raise MasklabError(f"its {count} elements cannot be interleaved in groups of {self.interleaved}")

    def stored_bytes(self, dtype: ElementType, count: int) -> int:
        return self.shares * count * dtype.itemsize

    def mask_bytes(self, dtype: ElementType, count: int) -> int:
        return (self.shares - 1) * count * dtype.itemsize

    def share_at(self, index: int, count: int) -> tuple[int, int]:
        """Which share the stored element number `index` belongs to, and which of its elements it is."""
        run = self.interleaved or count
        group, within = divmod(index, run)
        return group % self.shares, group // self.shares * run + within

    def _arranged(self, shares: list[Array]) -> list[Bytes]:
        if not self.interleaved:
            return [np.ascontiguousarray(share).view(np.uint8) for share in shares]
        runs = [share.reshape(len(share), -1, int(self.interleaved)) for share in shares]
        return [np.stack(runs, axis=2).reshape(len(runs[0]), -1).view(np.uint8)]

    def _separated(self, pieces: list[Bytes], dtype: ElementType) -> list[Array]:
        if not self.interleaved:
            return [elements(piece, dtype) for piece in pieces]
        runs = elements(pieces[0], dtype).reshape(len(pieces[0]), -1, self.shares, int(self.interleaved))
        return [runs[:, :, share].reshape(len(runs), -1) for share in range(self.shares)]

    def _masks(self, masks: Bytes, dtype: ElementType) -> list[Array]:
        return np.hsplit(elements(masks, dtype), self.shares - 1) if self.shares > 1 else []


def _rotated(values: Array, amount: int) -> Array:
    """Each unsigned element, rotated to the right."""
    bits = 8 * values.itemsize
    if not (amount := amount % bits):
        return values
    return np.asarray((values >> values.dtype.type(amount)) | (values << values.dtype.type(bits - amount)))


@dataclass(frozen=True, kw_only=True)
class Xor(_Regular):
    """Boolean shares: the value is their XOR.

    Attributes:
        shares: The number of shares, up to 8.
        interleaved: False for one share after the other. True for the shares of one element, and then those
            of the next. A number interleaves groups of so many elements.
        rotate: Each element of share i is stored rotated right by i times this. A negative number is left.
        bits: How many low bits of each element are masked. By default all are.

    >>> Xor(3, interleaved=True).shares
    3
    """

    rotate: int = 0
    bits: int | None = None

    def check(self, dtype: ElementType, count: int) -> None:
        super().check(dtype, count)
        width = 8 * dtype.itemsize
        whole_number(self.rotate, "`rotate=`", -width, width)
        if self.bits is not None:
            whole_number(self.bits, "`bits=`", 1, width)

    def masked_bits(self, dtype: ElementType) -> int:
        """The bits of an element that a mask can set."""
        return (1 << (self.bits or 8 * dtype.itemsize)) - 1

    def draw_masks(self, values: Bytes, dtype: ElementType, draw: Draw | None) -> Bytes:
        shape = len(values), (self.shares - 1) * values.shape[1]
        masks = draw(*shape) if draw else np.zeros(shape, np.uint8)
        if self.bits is None:
            return masks
        dtype = unsigned(dtype)
        return as_bytes(elements(masks, dtype) & dtype.type(self.masked_bits(dtype)), dtype)

    def to_pieces(self, values: Bytes, masks: Bytes, dtype: ElementType) -> list[Bytes]:
        dtype = unsigned(dtype)
        first, others = elements(values, dtype), self._masks(masks, dtype)
        for mask in others:
            first = first ^ mask
        return self._arranged([_rotated(share, i * self.rotate) for i, share in enumerate([first, *others])])

    def _unrotated(self, pieces: list[Bytes], dtype: ElementType) -> list[Array]:
        shares = self._separated(pieces, unsigned(dtype))
        return [_rotated(share, -i * self.rotate) for i, share in enumerate(shares)]

    def masks_in(self, pieces: list[Bytes], dtype: ElementType) -> Bytes:
        return as_bytes(np.hstack(self._unrotated(pieces, dtype)[1:]), unsigned(dtype))

    def joined(self, pieces: list[Bytes], dtype: ElementType, count: int) -> Bytes:
        value, *others = self._unrotated(pieces, dtype)
        for share in others:
            value = value ^ share
        return np.ascontiguousarray(value).view(np.uint8)


@dataclass(frozen=True, kw_only=True)
class Add(_Regular):
    """Arithmetic shares: the value is their sum, modulo `modulus`.

    Shares that go in lie from 0 up to the modulus. Those that come out may be signed, or not fully reduced.

    Attributes:
        shares: The number of shares, up to 8.
        interleaved: As for `Xor`.
        modulus: By default 2 to the number of the type's bits.

    >>> Add(2, modulus=3329).modulus
    3329
    """

    modulus: int | None = None

    def modulus_for(self, dtype: ElementType) -> int:
        return int(self.modulus or 1 << (8 * dtype.itemsize))

    def check(self, dtype: ElementType, count: int) -> None:
        super().check(dtype, count)
        if self.modulus is not None:
            modulus = whole_number(
                self.modulus, f"`modulus=`, for {dtype.name},", 2, 1 << (8 * dtype.itemsize)
            )
            if modulus.bit_count() > 1:  # a share must then not pass for a negative number either
                whole_number(modulus, "`modulus=`", 2, min(np.iinfo(dtype).max + 1, _LARGEST_ODD_MODULUS))

    def reduced(self, values: Array, dtype: ElementType) -> Array:
        """Whole numbers, from 0 up to the modulus."""
        modulus = self.modulus_for(dtype)
        if modulus.bit_count() == 1:
            return np.asarray(values.astype(np.uint64) & np.uint64(modulus - 1))
        return np.asarray((values if values.dtype == np.uint64 else values.astype(np.int64)) % modulus)

    def _sum(self, shares: list[Array], dtype: ElementType) -> Array:
        """As int64, in which a sum modulo a power of two may wrap round."""
        return np.asarray(sum(self.reduced(share, dtype).astype(np.int64) for share in shares))

    def draw_masks(self, values: Bytes, dtype: ElementType, draw: Draw | None) -> Bytes:
        calls, width = len(values), (self.shares - 1) * values.shape[1]
        if draw is None:
            return np.zeros((calls, width), np.uint8)
        return as_bytes(uniform_below(draw, self.modulus_for(dtype), calls, width // dtype.itemsize), dtype)

    def to_pieces(self, values: Bytes, masks: Bytes, dtype: ElementType) -> list[Bytes]:
        others = self._masks(masks, dtype)
        first = self.reduced(self._sum([elements(values, dtype)], dtype) - self._sum(others, dtype), dtype)
        return self._arranged([first.astype(dtype), *others])

    def masks_in(self, pieces: list[Bytes], dtype: ElementType) -> Bytes:
        return as_bytes(np.hstack(self._separated(pieces, dtype)[1:]), dtype)

    def joined(self, pieces: list[Bytes], dtype: ElementType, count: int) -> Bytes:
        return as_bytes(self.reduced(self._sum(self._separated(pieces, dtype), dtype), dtype), dtype)


AnySharing: TypeAlias = Xor | Add | Sharing
UNSHARED = Xor(1)
