"""What would mend a leak, in one line."""

from collections.abc import Sequence

from .effects import BIT_INTERACTION, VALUE

_BETWEEN = "put an instruction on public registers between the two"
#: No reordering mends these, so they come before any other effect of the same finding.
_LASTING = {
    "length": "make the time independent of the secrets; `masklab dudect` names the branch",
    VALUE.name: "mask this value, or regroup so that a fresh mask goes in first; no reordering mends it",
    BIT_INTERACTION: "give each share a word of its own, and each bit a mask of its own",
}
_TRANSITIONS = {
    "overwrite": "write the result to another register, or first write a public value to this one",
    "operand-a": f"swap the operands if they commute, or {_BETWEEN}",
    "operand-b": (
        "swap the operands if they commute, or put an instruction on two public registers between the two"
    ),
    "shifter": "shift a public value between the two",
    "load-bus": "load a public word between the two",
    "store-bus": "store a public word between the two",
    "shared-bus": "load or store a public word between the two",
    "memory-overwrite": "store it elsewhere, or first store a public word there",
    "address-bus": "mask the index if it is bare; otherwise load from a public address between the two",
    "flags": "use an encoding that sets no flags, or compare public values between the two",
    "read-port": "use the 32-bit encoding, or another register",
    "store-state": "push a public register between the two",
    "move-state": "move a public register between the two",
    "load-state": "load a public word between the two",
}
AT_HIGHER_ORDER = "mend any leak at a lower order, and then use more shares than the order of this test"
_UNKNOWN = "test at first order and effect by effect, which names the effect and its cure"


def cure_for(effects: Sequence[str]) -> str:
    """For a leak at first order through these effects, of which the strongest comes first."""
    if lasting := next((cure for name, cure in _LASTING.items() if name in effects), None):
        return lasting
    if not effects:
        return _UNKNOWN
    return f"{_TRANSITIONS.get(effects[0], _BETWEEN)}, as `masklab harden` does"
