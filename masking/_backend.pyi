"""The compiler's two searches. Their C is in backend/src/, where the headers give the layouts."""

from collections.abc import Callable

from ..core.arrays import Array

def schedule(
    tables: tuple[Array, ...], harmless: Callable[..., bool], hide_from_zero_flag: Callable[..., bool], /
) -> bytes:
    """The placed instructions of the best schedule."""

def order(operations: Array, values: Array, found: Array, capacity: int, width: int, /) -> None:
    """Write an order of the operations to `found`, and note in `values` which are then in registers."""
