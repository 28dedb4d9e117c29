"""The simulator's leakage effects, their weights, and the models that select among them."""

from dataclasses import dataclass

#: Raised whenever the same firmware and seed would give other traces. Trace sets record it.
MODEL_REVISION = 2
DEFAULT_MODEL = "pipeline"
#: Standard deviation of the noise, in ADC codes.
DEFAULT_NOISE = 32.0


@dataclass(frozen=True)
class Effect:
    """One way in which an instruction leaks, and its ADC codes per bit."""

    name: str
    title: str
    weight: int


VALUE = Effect("value", "the value itself", 6)
OVERWRITE = Effect("overwrite", "register overwrite", 1)
PIPELINE = (
    Effect("operand-a", "operand A", 14),
    Effect("operand-b", "operand B", 16),
    Effect("alu-result", "the ALU result", 6),
    Effect("shifter", "the barrel shifter", 4),
    Effect("load-bus", "the load bus", 8),
    Effect("store-bus", "the store bus", 8),
    Effect("shared-bus", "the bus that loads and stores share", 4),
    Effect("memory-overwrite", "memory overwrite", 4),
)

_PORTS = ("old A", "old B", "new A", "new B")
#: Each XOR of those ports, by their indexes. Operands A and B already cover two of the fifteen.
CROSS_PORT = {
    Effect("cross-port", " xor ".join(_PORTS[i] for i in chosen), 2): chosen
    for combination in range(1, 16)
    if (chosen := tuple(i for i in range(4) if (combination >> i) & 1)) not in ((0, 2), (1, 3))
}

#: Each model extends the one before. The engine numbers the effects in this order.
MODELS: dict[str, tuple[Effect, ...]] = {
    "value": (VALUE,),
    "overwrite": (VALUE, OVERWRITE),
    "pipeline": (VALUE, OVERWRITE, *PIPELINE),
    "strict": (VALUE, OVERWRITE, *PIPELINE, *CROSS_PORT),
}
