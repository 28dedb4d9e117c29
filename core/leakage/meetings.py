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


def _on_wires(signal: Signal) -> Effect:
    return Effect(f"value-of-{_NAMES[signal]}", f"the value of {_TITLES[signal]}", 0, frozenset({signal}))


def _shared(*signals: Signal) -> Effect:
    name = "-and-".join(_NAMES[signal] for signal in signals)
    title = " and ".join(_TITLES[signal] for signal in signals)
    return Effect(f"bus-of-{name}", f"a bus that carries {title}", 0, frozenset(signals), frozenset(signals))


def _against(shown: Signal, held: Signal) -> Effect:
    name, title = f"{_NAMES[shown]}-against-{_NAMES[held]}", f"{_TITLES[shown]} against {_TITLES[held]}"
    return Effect(name, title, 0, frozenset({shown}), frozenset({held}))


#: The Hamming weight of a word on some wires. A chip's `value` is stronger on some than on others. No two
#: values meet in these, so they add nothing to a proof.
WIRE_VALUES = tuple(_on_wires(signal) for signal in _TITLES if signal != Signal.WRITTEN)
#: Every way in which two of these signals could meet: on one bus, or one against the last of the other.
MEETINGS = (
    _shared(Signal.STORE_DATA),
    *(_shared(*pair) for pair in combinations(_TITLES, 2)),
    *(_against(*pair) for pair in permutations(_TITLES, 2)),
)
