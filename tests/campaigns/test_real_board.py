"""For anyone who has a board: `make test-hardware`. MASKLAB_SCOPE and MASKLAB_PLATFORM may choose it."""

import os

import pytest

from masklab import capture, firmware
from masklab.workflows.doctor import examine

pytestmark = pytest.mark.hardware
SCOPE, PLATFORM = os.environ.get("MASKLAB_SCOPE"), os.environ.get("MASKLAB_PLATFORM")


def test_the_doctors_checks():
    checks = list(examine(on="usb", scope=SCOPE, platform=PLATFORM))
    print("", *checks, sep="\n")
    assert [check for check in checks if check.status == "failed"] == [] and checks[-1].name == "known leak"


@pytest.mark.parametrize("protocol", ["2.1", "1.1"])
@pytest.mark.parametrize("cipher", ["gift128", "gift-cofb", "aes128"])
def test_masked_firmware_is_captured_and_resumed(cipher, protocol, tmp_path):
    def build(usual):
        return firmware.build(cipher, variant="masked", platform=PLATFORM or usual, protocol=protocol)

    for count in (20, 40):
        with capture.ChipWhisperer(build, scope=SCOPE) as bench:
            traces = capture.record(bench, plan="fixed-vs-random", n=count, out=tmp_path / "set", resume=True)
    print(f"\n{traces.meta['bench']}\n{traces.meta['tally']}")
    lengths = traces.read().lengths
    assert len(lengths) == 40 and lengths.max() - lengths.min() <= traces.meta["samples_per_cycle"]
