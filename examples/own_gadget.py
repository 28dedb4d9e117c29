"""A masked AND of your own, from a leak to a proof.

Masked code can leak for two different reasons. The gadget itself may compute a value that depends on a
secret. Or the gadget is sound, and two of its values meet inside the processor. This shows both.
"""

from pathlib import Path

from masklab import analysis, capture, firmware, masking

# A circuit's file. Each operand of `multiply` is a pair of shares, and `fresh()` gives a random word.
CIRCUIT = """
from masklab.masking import Gadget


def multiply(a, b, fresh):
    r = fresh()
    return {first_share}, (r ^ (a[1] & b[0])) ^ (a[1] & b[1])


GADGET = Gadget("mine", multiply)


def circuit(c):
    a, b = c.input(2)
    c.output(a & b)
"""
# Both expressions have the same value. But the first XORs two products before it adds the mask r, and
# (a[0] & b[0]) ^ (a[0] & b[1]) is a[0] & b, which depends on the secret b.
MASK_LAST = "r ^ ((a[0] & b[0]) ^ (a[0] & b[1]))"
MASK_FIRST = "(r ^ (a[0] & b[0])) ^ (a[0] & b[1])"


def build(name, first_share, variant):
    path = Path(f"{name}.py")
    path.write_text(CIRCUIT.format(first_share=first_share))
    return firmware.build(path, variant=variant)


def verify(title, image, model):
    """Print the verdict and the first flaw, and return `leak`."""
    with capture.Simulator(image, model=model) as bench:
        result = masking.verify(capture.single_step(bench))
    print(f"\n{title}\n  {result.summary}")
    if result.findings:
        flaw = result.findings[0]
        print(f"  {flaw.instruction.text}: {flaw.description}")
    return result.leak


# The model `value` looks only at the values that are computed, so it judges the gadget itself.
flawed = build("mask_last", MASK_LAST, "masked-paper")
assert verify("1. The brackets are misplaced.", flawed, "value") is True

sound = build("mask_first", MASK_FIRST, "masked-paper")
assert verify("2. With the mask added first, every value is safe.", sound, "value") is False

# The model `pipeline` adds transitions, which the variant `masked-paper` does nothing to avoid.
assert verify("3. But shares still meet in the processor's latches.", sound, "pipeline") is True

# The variant `masked` orders the same gates, and picks their registers, so that they do not meet.
hardened = build("mask_first", MASK_FIRST, "masked")
assert verify("4. Hardening keeps them apart.", hardened, "pipeline") is False

# TVLA on simulated traces reaches its verdict independently of the proof.
with capture.Simulator(hardened) as bench:
    test = analysis.tvla(capture.campaign(bench, n=2000, seed=1))
print(f"\n5. TVLA agrees.\n  {test.summary}")
assert test.leak is False
