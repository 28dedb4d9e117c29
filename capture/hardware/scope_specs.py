"""The capture boards, as NewAE's documentation and the `chipwhisperer` package describe them."""

from dataclasses import dataclass

from ...core.parsing import choose
from ...firmware.platforms import Platform

#: The name of the simulated scope that imitates no model.
IDEAL = "ideal"


@dataclass(frozen=True)
class ScopeModel:
    """One model of scope.

    `name` is what `cw.scope` takes, and `code` is what the scope calls itself. `platform` is its usual
    target, and `bits` the width of its converter.
    """

    name: str
    code: str
    product_id: int
    platform: str
    bits: int
    #: The samples that are safe to ask for at once, and in all segments together.
    buffer: int
    segment_buffer: int = 0
    #: The least and the most gain in dB.
    gains: tuple[float, float] = (-6.5, 56)
    samples_per_cycle: int = 4

    @property
    def is_nano(self) -> bool:
        """The Nano has no gain, no offset and no count of the trigger."""
        return self.name == "Nano"

    @property
    def is_ideal(self) -> bool:
        return self.name == IDEAL

    @property
    def is_husky(self) -> bool:
        return bool(self.segment_buffer)


_ALL = (
    ScopeModel(
        "Nano", "cwnano", product_id=0xACE0, platform="CWNANO", bits=8, buffer=50_000, samples_per_cycle=1
    ),
    ScopeModel("Lite", "cwlite", product_id=0xACE2, platform="CWLITEARM", bits=10, buffer=24_400),
    ScopeModel("Pro", "cw1200", product_id=0xACE3, platform="CWLITEARM", bits=10, buffer=96_000),
    ScopeModel(
        "Husky",
        "cwhusky",
        product_id=0xACE5,
        platform="CWHUSKY",
        bits=12,
        buffer=131_070,
        segment_buffer=98_352,
        gains=(-15, 65),
    ),
    ScopeModel(
        "HuskyPlus",
        "cwhuskyplus",
        product_id=0xACE6,
        platform="CWHUSKY",
        bits=12,
        buffer=327_000,
        segment_buffer=295_056,
        gains=(-15, 65),
    ),
)
SCOPE_MODELS = {model.name: model for model in _ALL}


def get_scope_model(name: str) -> ScopeModel:
    return SCOPE_MODELS[choose(name, SCOPE_MODELS, "scope")]


def clock_divider(platform: Platform) -> int:
    """The scope's cycles for each of the target's. Ibex's bitstream halves the clock that it is given."""
    return 2 if platform.chip == "ibex" else 1
