"""Constant-time checks that are too long for `make test`, or that depend on this machine's clock."""

import pytest
from helpers import ENTRIES, named
from variable_time_code import EARLY_EXIT, write

from masklab import dudect
from masklab.firmware.catalogue import forkae, skinny

pytestmark = pytest.mark.timing
RUNS = 20
#: ForkAE's `portable` and GIFT on ARMv8 have theirs in `make campaign`.
OTHERS = [*skinny.ENTRIES, *(entry for entry in forkae.ENTRIES if entry.variant == "neon")]


@pytest.mark.parametrize("entry", ENTRIES + named(OTHERS))
def test_the_matrix(entry):
    platform = "aarch64" if entry.variant == "neon" else None
    result = dudect.matrix(entry.cipher, variant=entry.variant, platform=platform)
    assert len(result.builds) == 10
    assert {build.outcome for build in result.builds} == {"constant" if entry.constant_time else "address"}


def verdicts(host, seconds):
    results = [dudect.check(host, seconds=seconds) for _ in range(RUNS)]
    sizes = [result.deciding.max_t for result in results]
    print(f"\n{host!r}: |t| from {min(sizes):.1f} to {max(sizes):.1f}")
    return [result.leak for result in results]


def test_on_the_host_the_control_is_always_found(source):
    with dudect.Host(write(source, EARLY_EXIT)) as host:
        assert verdicts(host, 1.5) == [True] * RUNS


@pytest.mark.parametrize(
    "entry", [e for e in ENTRIES if e.values[0].runs_on_host and e.values[0].constant_time]
)
def test_on_the_host_constant_time_ciphers_are_never_flagged(entry):
    with dudect.Host(entry.cipher, variant=entry.variant) as host:
        assert verdicts(host, 1.5) == [False] * RUNS
