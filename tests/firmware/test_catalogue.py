"""Every entry, with every choice, on each of its platforms: `make test-catalogue test-exhaustive`.

Each call runs on both engines. Each entry gets a published vector, and an AEAD a longer message too.
"""

from itertools import product

import pytest
from helpers import is_sampled, need_gcc, random_rows

from masklab import capture, firmware
from masklab.core.ciphers import Aead
from masklab.core.ciphers.known_answers import KNOWN_ANSWERS
from masklab.firmware.catalogue import select_entries
from masklab.firmware.platforms import PLATFORMS
from masklab.firmware.size_check import TooLarge

#: The first platform of each instruction set gets both compilers and every choice. The others take turns.
LEADING = ("CWLITEARM", "cortex-m0", "CW308_NEORV32", "aarch64")
#: The builds that the manual says do not fit.
TOO_LARGE = {("CWNANO", "aes256", "masked-c")}


def suite_of(entry, platform):
    """Hardened code is slow to generate for another processor. CI takes only GIFT-64's there."""
    is_slow = "pipeline" in entry.passes and platform != "CWLITEARM" and entry.cipher != "gift64"
    return pytest.mark.exhaustive if is_slow or not is_sampled(entry) else pytest.mark.catalogue


def cases():
    for name, platform in PLATFORMS.items():
        for index, entry in enumerate(select_entries(None, None, (), platform.architecture)):
            if (name, entry.cipher, entry.variant) in TOO_LARGE:
                continue
            compilers = (
                ("gcc", "clang") if name in LEADING and entry.sources else [("gcc", "clang")[index % 2]]
            )
            others = [f"{choice}={value}" for choice, values in entry.choices.items() for value in values[1:]]
            settings = [(), *((one,) for one in others if name in LEADING and not one.startswith("gadget"))]
            for compiler, chosen in product(compilers, settings):
                label = "-".join([entry.cipher, entry.variant, name, compiler, *chosen])
                yield pytest.param(entry, name, compiler, chosen, id=label, marks=suite_of(entry, name))


def build(entry, platform, compiler, settings):
    """A Cortex-M0 gets looped code, as the Nano must, and shares that code with it."""
    options = {"variant": entry.variant, "platform": platform, "compiler": compiler, "settings": settings}
    try:
        return firmware.build(entry.cipher, optimize="size" if platform == "cortex-m0" else None, **options)
    except TooLarge:
        return firmware.build(entry.cipher, optimize="size", **options)


@pytest.mark.parametrize(("entry", "platform", "chosen_compiler", "settings"), list(cases()))
def test_both_directions(entry, platform, chosen_compiler, settings):
    need_gcc(platform, chosen_compiler)
    bench = capture.Simulator(build(entry, platform, chosen_compiler, settings))
    cipher, known = bench.image.reference, KNOWN_ANSWERS[entry.cipher]
    more = {"nonce": known.nonce, "ad": known.ad}
    assert bench.run(known.key, known.input, **more).output.hex() == known.output
    assert bench.run(known.key, known.output, decrypt=True, **more).output.hex() == known.input
    if isinstance(cipher, Aead):
        key, plain = random_rows(1, cipher.key_bytes).tobytes(), bytes(range(37))
        more = {"nonce": random_rows(2, cipher.nonce_bytes).tobytes(), "ad": bytes(range(19))}
        sealed = cipher.encrypt(key, more["nonce"], more["ad"], plain).tobytes()
        assert bench.run(key, sealed[:-1] + bytes([sealed[-1] ^ 1]), decrypt=True, **more).output is None
        assert bench.run(key, plain, **more).output == sealed
        assert bench.run(key, sealed, decrypt=True, **more).output == plain
