"""Speed and memory of simulated TVLA, as ratios to Rainbow on the same ELF in the same run.

Both sides are credited with the instructions inside the window, and no others. Rainbow only traces
the Hamming weight of register writes. masklab also runs the key schedule and the unrecorded calls,
models every effect of `pipeline`, adds noise and reaches a verdict.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from statistics import median
from typing import Any

from rainbow import HammingWeight, TraceConfig
from rainbow.generics import rainbow_cortexm

from masklab import analysis, capture, firmware
from masklab.capture import _engine
from masklab.core.simd import PATHS

PEER_CALLS = 12
FIXED = "da39a3ee5e6b4b0d3255bfef95601890"
KEY, INPUT = bytes(range(16)), bytes(range(16, 32))


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def rainbow_call(image: firmware.Image, config: Any) -> Callable[[], int]:
    """A function that makes one encryption in Rainbow, checks it, and returns the number of events."""
    emulator = rainbow_cortexm(trace_config=config)
    with tempfile.TemporaryDirectory() as folder:
        emulator.load(str(image.save(folder)[0]), typ=".elf")
    at = {name.removeprefix("masklab_"): span.start for name, span in image.parsed.symbols.items()}
    emulator.map_space(image.platform.ram.start, image.platform.ram.stop - 1)
    emulator.setup()
    emulator[at["key"]], emulator[at["input"]] = KEY, INPUT

    def call(routine: str) -> int:
        emulator.reset_trace()
        for number, name in enumerate(("output", "input", "key", "random")):
            emulator[f"r{number}"] = image.buffer(name).start
        emulator["sp"], emulator["lr"] = at["stack_top"], at["returned"] | 1
        emulator.start(at[routine], at["returned"])
        return len(emulator.trace)

    call("key_schedule")
    call("target")
    shares = bytes(emulator[at["output"] : at["output"] + 16 * image.layout.shares]).ljust(32, b"\0")
    if (
        bytes(a ^ b for a, b in zip(shares[:16], shares[16:], strict=True))
        != capture.Simulator(image).run(KEY, INPUT).output
    ):
        raise SystemExit("Rainbow and masklab disagree on the ciphertext")
    return lambda: call("target")


def tvla_seconds(image: firmware.Image, n: int, path: str, summed: bool, jobs: int) -> float:
    """From the image to the verdict with its findings."""
    os.environ["MASKLAB_VECTOR_PATH"] = path
    try:
        bench = capture.Simulator(image)
        return seconds(
            lambda: analysis.tvla(capture.campaign(bench, n=n, fixed=FIXED), summed=summed, jobs=jobs)
        )
    finally:
        del os.environ["MASKLAB_VECTOR_PATH"]


def command_cost(arguments: list[str]) -> tuple[float, float]:
    """The seconds and the peak megabytes of a whole command. Linux only."""
    program = (
        "import sys; from masklab.cli.main import invoke; status = invoke(sys.argv[1:]);"
        "print(status, open('/proc/self/status').read().split('VmHWM:')[1].split()[0], file=sys.stderr)"
    )
    start = time.perf_counter()
    result = subprocess.run(
        [sys.executable, "-c", program, *arguments, "--json"], capture_output=True, text=True
    )
    if "max_t" not in json.loads(result.stdout):
        raise SystemExit(result.stderr)
    return time.perf_counter() - start, int(result.stderr.split()[-1]) / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cipher", default="gift128", choices=["gift128", "giftb128", "aes128"])
    parser.add_argument("--variant", default="masked-c")
    parser.add_argument("-n", type=int, default=1_000_000)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    n, image = options.n, firmware.build(options.cipher, variant=options.variant)
    instructions = rainbow_call(image, TraceConfig(instruction=True))()
    peer = rainbow_call(image, TraceConfig(register=HammingWeight()))
    command = ["tvla", options.cipher, "--variant", options.variant, "--fixed", FIXED]

    # Each contender returns its seconds per trace.
    contenders: dict[str, Callable[[], float]] = {}
    for path in reversed(PATHS[: _engine.BEST_PATH + 1]):
        for label, summed, jobs in (
            ("summed", True, 1),
            ("by effect", False, 1),
            ("summed, two jobs", True, 2),
        ):
            contenders[f"{path}, {label}"] = lambda p=path, s=summed, j=jobs: (
                tvla_seconds(image, n, p, s, j) / n
            )
    contenders["whole command, summed"] = lambda: (
        command_cost([*command, "--summed", "--jobs", "1", "-n", str(n)])[0] / n
    )

    # A shared machine changes speed, so Rainbow runs just before and after each, and medians are taken.
    times: dict[str, list[float]] = {name: [] for name in ("Rainbow", *contenders)}
    ratios: dict[str, list[float]] = {name: [] for name in times}
    for _ in range(options.rounds):
        for name, contender in contenders.items():
            before = seconds(lambda: [peer() for _ in range(PEER_CALLS)])
            times[name].append(contender())
            after = seconds(lambda: [peer() for _ in range(PEER_CALLS)])
            times["Rainbow"].append((before + after) / (2 * PEER_CALLS))
            ratios[name].append(times["Rainbow"][-1] / times[name][-1])

    print(
        f"{image.title}, {image.compiler}: {instructions:,} instructions, {n:,} traces, "
        f"{options.rounds} rounds"
    )
    print(f"Rainbow: {instructions / median(times['Rainbow']):,.0f} instructions a second")
    for name in contenders:
        each, spread = median(times[name]), f"{min(ratios[name]):,.0f} to {max(ratios[name]):,.0f}"
        line = f"{name}: {n * each:.1f} s, {instructions / each / 1e6:,.0f} million a second, "
        line += f"{median(ratios[name]):,.0f} x Rainbow ({spread})"
        if not name.endswith(", summed"):
            base = times[f"{name.split(',')[0]}, summed"]
            cost = median(own / other for own, other in zip(times[name], base, strict=True))
            line += (
                f", {cost:.2f} x the cost of summed" if "effect" in name else f", {1 / cost:.2f} x one job"
            )
        print(line)
    for count in (n // 10, n, 10 * n):
        print(
            f"peak memory, by effect, {count:,} traces: "
            f"{command_cost([*command, '-n', str(count)])[1]:.0f} MB"
        )


if __name__ == "__main__":
    main()
