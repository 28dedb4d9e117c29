"""Effects that no named model has, and that `fit` may find on a chip."""

from itertools import combinations, permutations

from .effects import Effect, Signal

_TITLES = {
    Signal.OPERAND_A: "operand A",
    Signal.OPERAND_B: "operand B",
    Signal.RESULT: "the ALU result",
    Signal.WRITTEN: "a register's new value",
    Signal.ADDRESS: "the address",
    Signal.LOADED: "the loaded word",
    Signal.STORE_DATA: "the stored data",
}
_NAMES = {signal: signal.name.lower().replace("_", "-") for signal in _TITLES}


def _shared(*signals: Signal) -> Effect:
    name = "-and-".join(_NAMES[signal] for signal in signals)
    title = " and ".join(_TITLES[signal] for signal in signals)
    return Effect(f"bus-of-{name}", f"a bus that carries {title}", 0, frozenset(signals), frozenset(signals))


def _against(shown: Signal, held: Signal) -> Effect:
    name, title = f"{_NAMES[shown]}-against-{_NAMES[held]}", f"{_TITLES[shown]} against {_TITLES[held]}"
    return Effect(name, title, 0, frozenset({shown}), frozenset({held}))


#: On the STM32F3 and the SAM4S, a store's data rise from zero and fall back, so their value shows strongly.
#: No two values meet in that, so it adds nothing to a proof.
STORED_VALUE = Effect("stored-value", "the value that is stored", 0, frozenset({Signal.STORE_DATA}))
#: The value on each of the other wires. In code with many constants these can pass for meetings.
WIRE_VALUES = tuple(
    Effect(f"value-of-{_NAMES[signal]}", f"the value of {title}", 0, frozenset({signal}))
    for signal, title in _TITLES.items()
    if signal not in (Signal.WRITTEN, Signal.STORE_DATA)
)
#: Every way in which two of these signals could meet: on one bus, or one against the last of the other.
MEETINGS = (
    _shared(Signal.STORE_DATA),
    *(_shared(*pair) for pair in combinations(_TITLES, 2)),
    *(_against(*pair) for pair in permutations(_TITLES, 2)),
)
