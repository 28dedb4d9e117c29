"""What the catalogue says of one implementation."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from ...core.leakage.model import MODELS
from ..architectures import ARCHITECTURES

if TYPE_CHECKING:
    from ..image import Image

ALL_MODELS = tuple(MODELS)


def clean_up_to(model: str) -> tuple[str, ...]:
    """That leakage model and the weaker ones. Each model has all the effects of the one before."""
    return ALL_MODELS[: ALL_MODELS.index(model) + 1]


def leaky_from(model: str) -> tuple[str, ...]:
    """That leakage model and the stronger ones."""
    return ALL_MODELS[ALL_MODELS.index(model) :]


class Figures(NamedTuple):
    """What a paper reports for one operation. A figure that it does not give is None.

    Attributes:
        cycles: For one block or one key.
        code_bytes: The size of the code and its tables.
        stack_bytes: The stack that it uses.
        short_cycles: An AEAD's cycles for a short message.
        cycles_per_byte: An AEAD's mean over messages of 1 to 8 blocks.
        ram_bytes: Stack and static data together.
    """

    cycles: int | None = None
    code_bytes: int | None = None
    stack_bytes: int | None = None
    short_cycles: int | None = None
    cycles_per_byte: int | None = None
    ram_bytes: int | None = None


@dataclass(frozen=True)
class Entry:
    """One built-in implementation of a cipher, with the security that it claims.

    Tests hold it to `passes`, `fails` and `constant_time`. Under a model that is in neither list, the verdict
    depends on the compiler.

    Attributes:
        cipher: The cipher's name.
        variant: The implementation's name.
        sources: Its C files, relative to firmware/src. With none, the code is generated.
        defines: The macros that those files are compiled with.
        shares: 1, or 2 if it is masked.
        random_words: The random words that the key schedule, the block cipher and the mode take by default.
        levelled_random_words: The further words with which a levelled mode masks its state again.
        key_words: In masked C, the words in one share of the round keys. Its export refreshes them.
        passes: The leakage models under which first-order TVLA finds no leak.
        fails: Those under which it finds one.
        choices: The values of each setting, the default first. C gets each choice as a macro, such as
            `ROUND_KEYS_ON_THE_FLY` for `round-keys=on-the-fly`.
        only_on: The architectures that it is limited to. Otherwise C runs on all, and generated code on all
            that have a back end.
        published: Gives the figures of a paper, for a build and an operation.
        compared: The choices that `masklab bench` builds in every combination that is left open.
        baseline: The settings against which `masklab bench` gives the gain of the others.
        constant_time: Whether, with its default choices, no secret decides a branch or an address.
    """

    cipher: str
    variant: str
    sources: tuple[str, ...] = ()
    defines: Mapping[str, int] = field(default_factory=dict)
    shares: int = 1
    random_words: tuple[int, int, int] = (0, 0, 0)
    levelled_random_words: int = 0
    key_words: int = 0
    passes: tuple[str, ...] = ()
    fails: tuple[str, ...] = ALL_MODELS
    choices: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    only_on: tuple[str, ...] = ()
    published: "Callable[[Image, str], Figures] | None" = field(default=None, repr=False)
    compared: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    baseline: Mapping[str, str] = field(default_factory=dict)
    constant_time: bool = True

    def runs_on(self, architecture: str) -> bool:
        """Whether it can be built for `"thumb"`, `"rv32"` or `"aarch64"`."""
        if self.only_on:
            return architecture in self.only_on
        return bool(self.sources) or ARCHITECTURES[architecture].has_generator

    @property
    def runs_on_host(self) -> bool:
        """Whether it is portable C, which any computer can run."""
        return bool(self.sources) and not self.only_on

    @property
    def identifier(self) -> str:
        """The prefix of its exported files and functions, such as `gift64_masked`."""
        return f"{self.cipher}_{self.variant}".replace("-", "_")

    def random_words_with(self, settings: Mapping[str, str]) -> tuple[int, int, int]:
        """`random_words`, for C with these settings."""
        schedule, block, mode = self.random_words
        if settings.get("protection") == "levelled":
            mode += self.levelled_random_words
        return schedule, block, mode

    @property
    def random_bytes(self) -> int:
        """All of `random_words`, in bytes."""
        return 4 * sum(self.random_words)
