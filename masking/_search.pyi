"""The inner loop of the repair. The C sources are in repair/src/, where block.h gives the layouts."""

from ..core.arrays import Array

def search(
    tables: tuple[Array, ...],
    changed: tuple[Array, Array, Array, Array],
    samples: tuple[int, int, int, int, int],
    machine: tuple[int, int, int, int, int],
    size: tuple[int, int],
    steps: int,
    seed: int,
    /,
) -> tuple[int, int, int, int]:
    """Improve a block in place. It returns its length, values, logged meetings and price."""
