"""Whether the data beside the traces hold together: no blanks, and outputs that the key really gives."""

from dataclasses import dataclass, replace

import numpy as np

from ...core.arrays import Array, Bytes
from ...core.ciphers import Aead, Cipher
from ...core.errors import MasklabError
from ...core.traces.source import Batch
from .faults import Fault, first_rows
from .pilot import Pilot
from .texture import commonest, first_of_each

#: No random block or key of so many bytes is all zeros.
_LONG_BYTES = 8
#: If this share of the outputs is wrong, the fault is the key's or the cipher's, and not that of some traces.
_MOSTLY = 0.75
#: The classes are wrong if so many of the fixed input's traces, and this share of them, are in each.
_FEWEST_REPEATS, _MISPLACED = 4, 0.1


def expected_outputs(cipher: Cipher, keys: Bytes, batch: Batch, decrypt: bool) -> Bytes:
    """What the cipher makes of the batch's inputs. An AEAD with no array of nonces has them as its inputs."""
    assert batch.inputs is not None
    if not isinstance(cipher, Aead):
        return cipher.decrypt(keys, batch.inputs) if decrypt else cipher.encrypt(keys, batch.inputs)
    nonces, text = (batch.inputs, b"") if batch.nonces is None else (batch.nonces, batch.inputs)
    arguments = (keys, nonces, b"" if batch.ad is None else batch.ad, text)
    return cipher.decrypt(*arguments)[0] if decrypt else cipher.encrypt(*arguments)


@dataclass(frozen=True)
class Claim:
    """What the traces are said to be, and what a test or an attack relies on."""

    cipher: Cipher | None = None
    decrypt: bool = False
    #: A key that the user gave in place of the stored ones.
    key: bytes | None = None
    #: Whether each trace's data are used, and not only its class, and whether its stored key is.
    uses_data: bool = False
    uses_keys: bool = False

    def wrong_outputs(self, batch: Batch) -> Array | None:
        """Which traces have an output that their key does not give, or None if that cannot be told."""
        keys = batch.keys if self.key is None else np.frombuffer(self.key, np.uint8)[None]
        if self.cipher is None or keys is None or batch.inputs is None or batch.outputs is None:
            return None
        if (keys == keys[0]).all():  # one key schedule serves all
            keys = keys[:1]
        try:
            expected = expected_outputs(self.cipher, keys, batch, self.decrypt)
        except MasklabError:  # data of other sizes, which whatever needs them will refuse
            return None
        if expected.shape != batch.outputs.shape:
            return None
        wrong = (expected != batch.outputs).any(axis=1) & batch.outputs.any(axis=1)
        # Tools leave zeros for a key that they were not given. The user's own key means what it says.
        return np.asarray(wrong & keys.any(axis=1) if self.key is None else wrong)


@dataclass(frozen=True)
class DataCheck:
    """What is asked of each trace's data: that the columns `required` are not zero, and a right output."""

    claim: Claim
    required: tuple[str, ...] = ()
    checks_outputs: bool = False

    def blank(self, batch: Batch) -> Array:
        """Which traces have zeros in a required column. The fixed class may well be zeros."""
        blank = np.zeros(len(batch), bool)
        for name in self.required:
            blank |= ~batch.columns()[name].any(axis=1)
        return blank if batch.groups is None else blank & (batch.groups == 1)

    def contradictory(self, batch: Batch) -> Array:
        """Which traces have an output that their key and input do not give."""
        wrong = self.claim.wrong_outputs(batch) if self.checks_outputs else None
        return np.zeros(len(batch), bool) if wrong is None else wrong


def _required(pilot: Batch, claim: Claim) -> tuple[str, ...]:
    """The columns in which zeros mean that the data were lost."""
    random = pilot if pilot.groups is None else pilot.select(pilot.groups == 1)
    required = []
    if claim.uses_keys and random.keys is not None and random.keys.any():
        required.append("keys")
    # The standard's random class starts with one input of zeros.
    if pilot.groups is not None and random.inputs is not None and random.inputs.shape[1] >= _LONG_BYTES:
        given = random.inputs[random.inputs.any(axis=1)]
        if 1 < len(given) < len(random) - 1 and first_of_each(given).all():
            required.append("inputs")
    return tuple(required)


def _other_stored_key(pilot: Pilot, key: bytes) -> list[Fault]:
    """The fault, if the user's key is not the stored one."""
    stored = pilot.batch.keys
    if stored is None or stored.shape[1] != len(key):
        return []
    differs = stored.any(axis=1) & (stored != np.frombuffer(key, np.uint8)).any(axis=1)
    if pilot.batch.groups is not None:
        differs &= pilot.batch.groups == 1
    if not differs.any():
        return []
    text = (
        "The key given is not the one stored with the traces, and no outputs tell which is right. "
        "Give the right one, or none."
    )
    return [Fault("contradiction", text, first_rows(pilot.rows[differs]), blocking=True)]


def _fixed_input_in_both_classes(pilot: Pilot) -> list[Fault]:
    """The fault, if the inputs are those of a fixed-against-random test, and the classes are not."""
    inputs, groups = pilot.batch.inputs, pilot.batch.groups
    if inputs is None or groups is None or inputs.shape[1] < _LONG_BYTES:
        return []
    fixed = commonest(inputs)
    if (~fixed).sum() < _FEWEST_REPEATS or not first_of_each(inputs[~fixed]).all():
        return []
    counts = np.bincount(groups[fixed], minlength=2)
    # Zeros in the random class are inputs that were lost, which is another fault.
    is_blank = not inputs[fixed].any() and fixed[groups == 0].all()
    if is_blank or counts.min() < max(_FEWEST_REPEATS, _MISPLACED * counts.sum()):
        return []
    text = (
        "The traces of one fixed input lie in both classes, so the classes are not in step with the inputs. "
        "Check their file, or give --fixed in its place."
    )
    return [Fault("contradiction", text, first_rows(pilot.rows[fixed & (groups == 1)]), blocking=True)]


def plan_data_check(pilot: Pilot, claim: Claim, is_small: bool) -> tuple[DataCheck, list[Fault]]:
    """The check for each trace, and the faults of the whole set.

    Running the cipher on every trace would cost a test of two classes too much, unless the set `is_small`.
    """
    check = DataCheck(claim, _required(pilot.batch, claim))
    if not claim.uses_data and (misplaced := _fixed_input_in_both_classes(pilot)):
        return check, misplaced
    wrong = claim.wrong_outputs(pilot.batch)
    outputs = pilot.batch.outputs
    if wrong is None or outputs is None or not outputs.any():
        return check, [] if claim.key is None else _other_stored_key(pilot, claim.key)
    assert claim.cipher
    if wrong.sum() >= _MOSTLY * outputs.any(axis=1).sum():
        key = "the stored key" if claim.key is None else "the key given"
        text = (
            f"The outputs are not those of {claim.cipher.name} under {key}. Check the key and the cipher, "
            "and that the rows of the inputs and the outputs are in step with the traces."
        )
        return check, [Fault("contradiction", text, first_rows(pilot.rows[wrong]), blocking=True)]
    return replace(check, checks_outputs=claim.uses_data or is_small or bool(wrong.any())), []
