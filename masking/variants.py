"""The variants that the compiler generates, and what each one means for masking and hardening."""

from dataclasses import dataclass

from ..core.parsing import choose


@dataclass(frozen=True)
class Variant:
    """One kind of generated code.

    Attributes:
        name: As users write it.
        shares: 1, or 2 if it is masked.
        hardened_for: The leakage model under which no transition may reveal a secret, if there is one.
        as_published: Whether it masks a built-in cipher with the gadget of that cipher's paper.
        for_circuits: Whether a user's circuit can have it. The others belong to one cipher.
    """

    name: str
    shares: int = 1
    hardened_for: str | None = None
    as_published: bool = False
    for_circuits: bool = True

    @property
    def masked(self) -> bool:
        return self.shares > 1


_ALL = (
    Variant("masked", shares=2, hardened_for="pipeline"),
    Variant("masked-strict", shares=2, hardened_for="strict"),
    Variant("masked-paper", shares=2, as_published=True),
    Variant("fixsliced"),
    Variant("semi-fixsliced", for_circuits=False),
    Variant("interleaved", for_circuits=False),
    Variant("barrel-shiftrows", for_circuits=False),
)
VARIANTS = {variant.name: variant for variant in _ALL}


def circuit_variant(name: str) -> Variant:
    """The variant of that name, among those that a user's circuit can have."""
    known = [variant.name for variant in _ALL if variant.for_circuits]
    return VARIANTS[choose(name, known, "circuit variant")]
