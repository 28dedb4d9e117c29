"""`LeakageModel`, and the four that are not fitted to a chip."""

from dataclasses import dataclass, field, replace

from ..errors import MasklabError
from ..isa.processor import Core, Processor
from ..isa.timing import Timing
from .effects import EFFECTS, MEASURED, OVERWRITE, VALUE, Effect
from .response import Response

#: Raised whenever the same firmware and seed would give other traces. Trace sets record it.
MODEL_REVISION = 5
DEFAULT_MODEL = "pipeline"
#: Standard deviation of the noise, in ADC codes.
DEFAULT_NOISE = 32.0
#: Samples have 16 bits, and must hold the noise as well as the signal.
MAX_NOISE = 2000


@dataclass(frozen=True)
class LeakageModel:
    """What a processor leaks, and how a scope sees that. `load_model` gives one, and `capture.fit` makes one.

    Proofs and the default TVLA use only `effects` and `rules`: which values meet. The rest shapes the traces.

    Attributes:
        name: Its name in results.
        effects: The effects that are in force, even those that a fitted chip was not seen to show.
        rules: The name of its operand rules, or None for the processor's default.
        noise: The standard deviation of the noise, in ADC codes.
        timing: Its stalls, or None for the platform's.
        response: If it is fitted, its weights and lags, the supply's filter and the samples in a cycle.
        core: If it is fitted, the kind of processor that it describes.
    """

    name: str
    effects: tuple[Effect, ...] = field(repr=False)
    rules: str | None = None
    noise: float = DEFAULT_NOISE
    timing: Timing | None = field(default=None, repr=False)
    response: Response | None = field(default=None, repr=False)
    core: Core | None = field(default=None, repr=False)

    @property
    def weights(self) -> dict[str, float]:
        """Each effect's ADC codes for a bit, by its name."""
        if self.response is None:
            return {effect.name: effect.weight for effect in self.effects}
        return {effect.name: self.response.weights.get(effect.name, 0.0) for effect in self.effects}

    def on(self, processor: Processor) -> "LeakageModel":
        """The model with only the effects that a processor has."""
        if self.core not in (None, processor.core):
            raise MasklabError(
                f"the model {self.name} is for another kind of processor than the {processor.title}"
            )
        return replace(self, effects=tuple(each for each in self.effects if processor.core in each.cores))


#: Each extends the one before.
MODELS = {
    model.name: model
    for model in (
        LeakageModel("value", (VALUE,)),
        LeakageModel("overwrite", (VALUE, OVERWRITE)),
        LeakageModel("pipeline", (VALUE, OVERWRITE, *MEASURED)),
        LeakageModel("strict", EFFECTS),
    )
}
