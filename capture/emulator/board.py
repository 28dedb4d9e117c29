"""The simulated board: Unicorn runs the very image that would be flashed, from its reset vector."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import unicorn

from ...core.errors import MasklabError
from ...firmware.platforms import Platform
from ..simpleserial.framing import LinkError
from .chips import CHIPS
from .chips.base import VTOR, NotModelled
from .cpu import CORES, SYSTEM_MEMORY, ArmCpu, Snapshot
from .idle_loops import find_idle_loop
from .journal import Journal
from .program import Program
from .random_stream import random_registers
from .unicorn_setup import forget_it_state

__all__ = ["INSTRUCTION_LIMIT", "Board", "Pulse", "Sequel", "Snapshot"]

#: A call or a start-up that runs longer than this is taken to loop for ever.
INSTRUCTION_LIMIT = 30_000_000
#: The core runs in slices of instructions. SysTick interrupts between them, so its slices are shorter.
_SLICE = 200_000
_SHORTEST_TICK, _LONGEST_TICK = 1_000, 8_000
_SYSTICK_VECTOR = 15


def _low_bytes(count: int) -> int:
    """The mask of the lowest `count` bytes of a word."""
    return (1 << (8 * count)) - 1


@dataclass(frozen=True)
class Pulse:
    """One pulse of the trigger, with all that the engine needs to replay it.

    `start` is the state at the store that raised the trigger. `accesses` has what each access to a
    peripheral read until it fell. Stores count too, and read 0.
    """

    start: Snapshot
    accesses: list[int]


@dataclass
class Sequel:
    """What the firmware does after a pulse, which the engine can replay for at least `instructions`.

    `accesses` go on from the pulse's. `ends_waiting` says that the last of them is a poll that nothing
    follows. `idle_at` is the address of the idle loop that the firmware came to, if it came to one.
    """

    instructions: int
    accesses: list[int] = field(default_factory=list)
    ends_waiting: bool = False
    idle_at: int | None = None


class Board:
    """A board just after reset, waiting for the host. `program` is its flash.

    Without `clocked`, the scope supplies no clock. `seed` feeds the chip's random generator.

    `scope_clock_hz` puts it behind a scope that a script drives, with that clock at first. The firmware may
    then park in an idle loop or wait for the clock. Otherwise both are errors, since no call would end.
    """

    def __init__(
        self,
        platform: Platform,
        program: Program,
        baud: int,
        seed: int = 0,
        clocked: bool = True,
        scope_clock_hz: int | None = None,
    ) -> None:
        self._may_idle = scope_clock_hz is not None
        clock_hz = platform.clock_hz if scope_clock_hz is None else scope_clock_hz
        self._platform = platform
        self._program = program
        self.chip = CHIPS[platform.chip](clock_hz if clocked else 0, baud, seed)
        #: If this is set, it gets each pulse of the trigger as that ends.
        self.on_pulse: Callable[[Pulse], None] | None = None
        self._journal: Journal | None = None
        self._random_port: int | None = None
        self._cpu = CORES[platform.architecture](platform, program.flash)
        self._core = self._cpu.unicorn
        for region in self.chip.PERIPHERALS:
            self._core.mmio_map(
                region.start, len(region), self._read, region.start, self._write, region.start
            )
        unmapped = unicorn.UC_HOOK_MEM_READ_UNMAPPED | unicorn.UC_HOOK_MEM_WRITE_UNMAPPED
        self._core.hook_add(unmapped, self._on_unmapped)
        self.reset()

    def reset(self) -> None:
        self.chip.reset()
        self._pc = self._cpu.reset()
        self._halted = False
        self._pulse: Pulse | None = None
        self._sequel: Sequel | None = None
        self._sequel_slices = 0
        self._idle_at: int | None = None
        self._refusal: str | None = None
        self._run("start-up")

    def run_on(self) -> None:
        """Let a start-up that was waiting for the clock go on."""
        self._run("start-up")

    def follow(self, instructions: int) -> Sequel:
        """Note what comes after the pulse that has just ended. The result fills until `feed` returns."""
        self._sequel = Sequel(instructions)
        self._sequel_slices = 0
        return self._sequel

    def take_open_pulse(self) -> tuple[Pulse, int | None] | None:
        """The pulse so far if the trigger is still high, and the address of any idle loop that it came to.

        `on_pulse` will not get that pulse.
        """
        pulse, self._pulse = self._pulse, None
        return None if pulse is None else (pulse, self._idle_at)

    def open_random_port(self, variable: int) -> None:
        """Serve the chip's random words at the simulator's port too, and put its address in that variable."""
        self._random_port = random_registers(self._platform).port
        self._core.mem_write(variable, self._random_port.to_bytes(4, "little"))

    def watch(self, address: int, callback: Callable[[Snapshot], None], halt: bool = False) -> None:
        """Call back each time that the core reaches `address`. With `halt`, it then stops for good."""

        def hook(core: Any, *_: object) -> None:
            callback(self._cpu.snapshot())
            if halt:
                self._halted = True
                core.emu_stop()

        self._core.hook_add(unicorn.UC_HOOK_CODE, hook, begin=address, end=address)
        self._core.ctl_flush_tb()

    @contextmanager
    def writing(self, journal: Journal) -> Iterator[None]:
        """Note what the firmware does meanwhile. That slows it a hundredfold."""

        def on_instruction(core: Any, address: int, *_: object) -> None:
            if self._journal:
                journal.addresses.append(address)
                if journal.only is not None:
                    journal.snapshots.append(self._cpu.snapshot())

        def on_store(core: Any, access: int, address: int, *_: object) -> None:
            if isinstance(self._cpu, ArmCpu):
                forget_it_state(core)
            if self._journal:
                journal.stores[address & ~3].append(journal.now)

        core = self._core
        ram = self._platform.ram
        code = self._platform.flash if journal.only is None else [journal.only]
        hooks = [
            core.hook_add(unicorn.UC_HOOK_CODE, on_instruction, begin=code[0], end=code[-1]),
            core.hook_add(unicorn.UC_HOOK_MEM_WRITE, on_store, begin=ram[0], end=ram[-1]),
        ]
        core.ctl_flush_tb()
        self._journal = journal
        try:
            yield
        finally:
            self._journal = None
            for hook in hooks:
                core.hook_del(hook)

    def feed(self, data: bytes) -> bytes:
        """Send bytes, run until the firmware waits for more, and return what it has sent."""
        self.chip.receive(data)
        self._run("command")
        answer = bytes(self.chip.to_host)
        self.chip.to_host.clear()
        return answer

    # The board as a `Line`

    def exchange(self, request: bytes, count: int, meanwhile: Callable[[], None] | None = None) -> bytes:
        answer = self.feed(request)
        if not answer and (fault := self.chip.serial_fault()):
            raise LinkError("timeout", f"the simulated board does not answer: {fault}")
        return answer

    def restart(self, baud: int) -> None:
        self.chip.set_host_baud(baud)
        self.reset()
        self.chip.to_host.clear()

    # Running

    @property
    def _is_waiting(self) -> bool:
        """Whether the firmware can do nothing more until the host or the scope acts."""
        if self._halted or self.chip.starved:
            return True
        return self._may_idle and (self._idle_at is not None or self.chip.awaits_clock)

    def _read(self, core: Any, offset: int, size: int, base: int) -> int:
        """Unicorn's hook for a load from a peripheral. The chip's model deals in aligned words."""
        waiting = len(self.chip.to_target)
        address = base + (offset & ~3)
        try:
            word = self.chip.random_word() if address == self._random_port else self.chip.read(address)
        except NotModelled as access:
            self._refuse(str(access))
            return 0
        value = (word >> (8 * (offset & 3))) & _low_bytes(size)
        if self._is_waiting:
            core.emu_stop()
        if self._sequel:
            self._sequel.accesses.append(value)
        if self._pulse:
            self._pulse.accesses.append(value)
        if journal := self._journal:
            journal.readings[base + offset, self.chip.trigger_is_high].add(value)
            journal.last_reading = journal.now
            if len(self.chip.to_target) < waiting:
                journal.received = journal.now
        return value

    def _write(self, core: Any, offset: int, size: int, value: int, base: int) -> None:
        """Unicorn's hook for a store to a peripheral."""
        chip = self.chip
        shift = 8 * (offset & 3)
        was_high = chip.trigger_is_high
        answered = len(chip.to_host)
        try:
            chip.write(base + (offset & ~3), value << shift, _low_bytes(size) << shift)
        except NotModelled as access:
            self._refuse(str(access))
            return
        if journal := self._journal:
            if len(chip.to_host) > answered:
                journal.sent.append(journal.now)
            if chip.trigger_is_high != was_high:
                journal.edges.append(journal.now)
                journal.trigger[base + offset, value & _low_bytes(size)] = chip.trigger_is_high
        if self._sequel:
            self._sequel.accesses.append(0)
        if chip.trigger_is_high and not was_high and self.on_pulse:
            self._pulse = Pulse(self._cpu.snapshot(), [])
        if pulse := self._pulse:
            pulse.accesses.append(0)
            if not chip.trigger_is_high:
                self._pulse = None
                if self.on_pulse:
                    self.on_pulse(pulse)

    def _on_unmapped(self, core: Any, access: int, address: int, *_: object) -> bool:
        """Some peripherals lie far from all that are modelled. Any other such access is a crash."""
        if name := self.chip.MEMORY_MAP.name(address):
            verb = "reads" if access == unicorn.UC_MEM_READ_UNMAPPED else "writes"
            self._refuse(f"{verb} {name} at {address:#010x}")
        return False

    def _refuse(self, access: str) -> None:
        """Stop until the next reset, since whatever the code did next would rest on a made-up value."""
        self._refusal = self._refusal or (
            f"the code {access}, which masklab's {self._platform.name} does not model: "
            f"{self._program.describe(self._cpu.pc)}; do without that peripheral, or measure a real board"
        )
        self._core.emu_stop()

    def _emulate(self, start: int, count: int, doing: str) -> int:
        """Run at most `count` instructions, and return where the core stopped."""
        try:
            if not self._refusal:
                self._cpu.run(start, count)
        except unicorn.UcError as error:
            crash = f"the code crashed during {doing}, near {self._program.describe(self._cpu.pc)}: {error}"
            raise MasklabError(self._refusal or crash) from None
        if self._refusal:
            self.chip.to_host.clear()  # Unicorn runs on from inside an IT block, perhaps as far as a reply
            raise MasklabError(self._refusal)
        return self._cpu.pc

    def _run(self, doing: str) -> None:
        """Run until the firmware waits for a byte. `doing` names the work in any error."""
        budget = 2 * INSTRUCTION_LIMIT
        while not self._is_waiting:
            if budget <= 0:
                raise MasklabError(
                    f"the code never finished its {doing}: "
                    f"it seems to loop for ever near {self._program.describe(self._pc)}"
                )
            period = self.chip.timers.interrupt_period
            count = min(max(period, _SHORTEST_TICK), _LONGEST_TICK) if period else _SLICE
            self._pc = self._emulate(self._pc, count, doing)
            budget -= count
            if self._may_idle:
                self._idle_at = find_idle_loop(self._program, self._pc)
            if period and not (self._is_waiting or self._pulse or self._defers_tick(count)):
                self._tick(period)
        if sequel := self._sequel:
            sequel.idle_at = self._idle_at
            sequel.ends_waiting = self._idle_at is None
            self._sequel = None

    def _defers_tick(self, count: int) -> bool:
        """The engine replays no interrupt, so a sequel holds SysTick off until it is long enough.

        `count` instructions have just run. The sequel began somewhere within its first slice.
        """
        if self._sequel:
            self._sequel_slices += 1
            if (self._sequel_slices - 1) * count >= self._sequel.instructions:
                self._sequel = None
        return self._sequel is not None

    def _tick(self, period: int) -> None:
        """Let one period of SysTick pass, and run its handler."""

        def run(handler: int) -> None:
            if (stopped := self._emulate(handler, _SLICE, "SysTick's interrupt")) != SYSTEM_MEMORY.start:
                raise MasklabError(
                    f"SysTick's handler does not return: it is at {self._program.describe(stopped)}"
                )

        assert isinstance(self._cpu, ArmCpu)
        self.chip.timers.advance(period)
        journal = self._journal
        self._journal = None  # interrupts are left out of it
        self._cpu.interrupt(self.chip.get(VTOR), _SYSTICK_VECTOR, run)
        self._journal = journal
