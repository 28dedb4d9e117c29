"""TVLA and CPA on a file of traces from another set-up.

The first part only makes such a file, with NumPy. With traces of your own, start at `open_traces`.
"""

import numpy as np

from masklab import analysis, core
from masklab.core.ciphers import aes

TRACES, SAMPLES = 4000, 200
KEY = bytes.fromhex("2b7e151628aed2a6abf7158809cf4f3c")
FIXED_INPUT = bytes(16)


def write_example_file(path):
    """Imitate a device that leaks the Hamming weight of each S-box's output, at samples 20, 30 and so on."""
    rng = np.random.default_rng(1)
    plaintexts = rng.integers(0, 256, (TRACES, 16), dtype=np.uint8)
    plaintexts[rng.random(TRACES) < 0.5] = list(FIXED_INPUT)
    sbox_outputs = aes.SBOX[plaintexts ^ np.frombuffer(KEY, np.uint8)]
    hamming_weights = np.unpackbits(sbox_outputs[..., None], axis=-1).sum(axis=-1)
    traces = rng.normal(0, 2, (TRACES, SAMPLES))
    traces[:, 20:180:10] += hamming_weights
    ciphertexts = core.ciphers.get("aes128").encrypt(KEY, plaintexts)
    # masklab finds the arrays by their names. The key is not in the file.
    np.savez(path, traces=traces, plaintext=plaintexts, ciphertext=ciphertexts)


write_example_file("lab.npz")

# The file does not say which traces are in which class. `fixed=` sorts them by their input.
source = core.open_traces("lab.npz", fixed=FIXED_INPUT)
print(f"{len(source):,} traces of {source.samples} samples")

# Does anything depend on the input? Real traces have no instructions, so a finding names a sample.
test = analysis.tvla(source)
print(test.summary)
print("Leaking samples:", sorted(finding.sample for finding in test.findings))
test.plot("tvla.png")
assert test.leak is True

# Only 12 of the 16 S-boxes show. Under this fixed input, the other four give a byte with four bits set, which
# is just the mean of random bytes. That is why one fixed input is not enough to call a device clean.
assert len(test.findings) == 12

# Every test also checks the traces for faults, such as glitches, clipping and drift. These have none.
assert not test.health

# Is the leak enough to give the key away? The attack uses the random class, and one ciphertext to confirm.
attack = analysis.cpa(source, cipher="aes128")
print(attack.summary)
assert attack.confirmed and attack.key == KEY
