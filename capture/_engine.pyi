"""The lock-step engine. Its C sources are in engine/src/. All arrays are C-contiguous."""

from collections.abc import Callable

from ..core.arrays import Array

#: Names from the headers in engine/src/, in order, with spaces between them.
KINDS: str
OPERATIONS: str
SHIFTS: str
TRAITS: str
FIELDS: str
FAULTS: str
SIGNALS: str
TERMS: str
TERM_FIELDS: str
CHECK_FIELDS: str

ABSENT: int
KEEP: int
OLD_REGISTER: int
OLD_MEMORY: int
MARK_ROUND: int
MARK_PUBLIC: int
MARK_FUNCTION: int
MARK_SETUP: int
MARK_SETUP_END: int
SOURCE_STREAM: int
SOURCE_PUBLIC: int
SEEN_BRANCH: int
SEEN_DURATION: int
SEEN_ADDRESS: int
SEEN_CONDITION: int
SEEN_LONG_PRODUCT: int
MAX_CHECKS: int
USE_KEPT: int
USE_VARYING: int
PATH_WRITERS: int
MAX_LANES: int
LANE_STEP: int
BEST_PATH: int

class Engine:
    """Lanes that each have their own copy of `ram`. `decoder` packs the instruction at an address."""

    def __init__(
        self,
        *,
        lanes: int,
        path: int,
        flash_start: int,
        flash: bytes,
        ram_start: int,
        ram: bytes,
        guard: bytes,
        peripherals: tuple[int, int],
        trigger: tuple[int, int, int],
        stack_limit: int,
        timing: bytes,
        step_limit: int,
        decoder: Callable[[int], bytes],
        random_registers: tuple[int, int, int, int] = ...,
    ) -> None: ...
    def reset(self) -> None:
        """Return every lane's RAM to its first state."""

    def write(self, address: int, rows: Array, /) -> None:
        """Give each lane its row of bytes."""

    def read(self, address: int, rows: Array, /) -> None:
        """Fill each lane's row of bytes."""

    def expand(self, address: int, count: int, seeds: Array, /) -> None:
        """Write the bytes that the firmware's generator draws from each lane's 32-byte seed."""

    def run(
        self,
        registers: Array,
        stop: int,
        window: tuple[int, int, int, int],
        lengths: Array,
        *,
        wiring: bytes = ...,
        capacity: int = ...,
        sums: Array = ...,
        effects: Array = ...,
        tallies: Array = ...,
        cells: Array = ...,
        path: Array = ...,
        followed: int = ...,
        final: Array = ...,
        replay: Array = ...,
        places: Array = ...,
        starts: Array = ...,
        samples: Array = ...,
        visits: Array = ...,
        pooled: Array = ...,
        slots: Array = ...,
        words: Array = ...,
        published: Array = ...,
        held: Array = ...,
    ) -> tuple[int, int, int] | None:
        """See machine_run and engine/src/machine.h. A fault is (kind, instruction, address)."""

    def use_timing(self, timing: bytes, /) -> None:
        """Replace the `Timing` of engine/src/machine.h."""

    def seed(self, keys: Array, is_off: bool, /) -> None:
        """Start each lane's random stream from its uint64 key, or make every word zero."""

    def drawn(self) -> bytes:
        """How many random words each lane drew in the last run, as uint32."""

    def take_seen(self) -> list[tuple[int, int]]:
        """Each instruction that treated lanes differently since the last call, and how."""

    def track(self, sources: Array, term_limit: int, /) -> None:
        """Track secrets until the next reset. See start_tracking in engine/src/tracking.c."""

    def tracked(self) -> tuple[bytes, bytes, bytes, int]:
        """The terms, the checks, the use of each byte of RAM and the gate. See engine/src/tracking.h."""

def add_noise(samples: Array, keys: Array, sigma: float, path: int, /) -> None:
    """Add Gaussian noise to int16 samples [cycle, lane], from uint32 keys [2, lane]."""

def aes_chain(blocks: Array, round_keys: Array, sbox: Array, /) -> None:
    """Make each 16-byte block after the first the AES-128 encryption of the one before."""
