"""What the catalogue says of one implementation."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from ...core.leakage import MODELS

if TYPE_CHECKING:
    from ..image import Image

ALL_MODELS = tuple(MODELS)
#: The architectures that the generator has a back end for.
GENERATED = ("thumb", "rv32")


class Figures(NamedTuple):
    cycles: int | None = None
    code_bytes: int | None = None
    stack_bytes: int | None = None
    short_cycles: int | None = None
    #: An AEAD's mean over messages of 1 to 8 blocks.
    cycles_per_byte: int | None = None
    #: Stack and static data together.
    ram_bytes: int | None = None


@dataclass(frozen=True)
class Entry:
    """One implementation. Tests hold it to `passes` and `fails`, the models of first-order TVLA.

    A model in neither depends on the compiler. With no `sources`, the code is generated. `random_words`
    gives the words that the key schedule, the block cipher and the mode each take by default. `choices`
    gives the values of each `--set` name, the default first. C gets each choice as a macro, such as
    `ROUND_KEYS_ON_THE_FLY` for `round-keys=on-the-fly`.
    """

    cipher: str
    variant: str
    sources: tuple[str, ...] = ()
    defines: Mapping[str, int] = field(default_factory=dict)
    shares: int = 1
    random_words: tuple[int, int, int] = (0, 0, 0)
    #: In masked C, the words in one share of the round keys. Its export refreshes them.
    key_words: int = 0
    passes: tuple[str, ...] = ()
    fails: tuple[str, ...] = ALL_MODELS
    choices: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    #: Where it runs, if not everywhere for C, and on every microcontroller for generated code.
    only_on: tuple[str, ...] = ()
    #: The figures of a paper, for a build and an operation.
    published: "Callable[[Image, str], Figures] | None" = field(default=None, repr=False)
    #: Whether its paper compares its choices, so that `bench` builds every combination that is left open.
    compares_choices: bool = False
    #: The settings against which `bench` gives the gain of the others.
    baseline: Mapping[str, str] = field(default_factory=dict)

    def runs_on(self, architecture: str) -> bool:
        return (
            architecture in self.only_on if self.only_on else bool(self.sources) or architecture in GENERATED
        )

    @property
    def runs_on_host(self) -> bool:
        return bool(self.sources) and not self.only_on

    @property
    def constant_time(self) -> bool:
        """Whether it claims that, with its default choices, no secret decides a branch or an address."""
        return self.variant not in ("table", "naive")

    @property
    def random_bytes(self) -> int:
        return 4 * sum(self.random_words)
