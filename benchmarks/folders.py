"""How time and memory grow with a folder's files and with their length, with and without cleaning.

Each command runs on a small folder, on one with ten times the files, and on one with traces ten times as
long.
"""

import tempfile
from pathlib import Path

import numpy as np
from large_set import run

FILES, SAMPLES = 4000, 5000
#: Each step's options, and the share of the files that it is timed on.
STEPS = {
    "none": ([], 1),
    "offset, filter, align": (["--remove-offset", "--pass-band", ":0.3", "--align"], 0.25),
    "clock": (["--clock", "auto"], 0.1),
    "elastic": (["--elastic"], 0.1),
}


def write(folder: Path, files: int, samples: int) -> None:
    random = np.random.default_rng(1)
    shape = np.repeat(random.uniform(200, 600, samples // 8), 8) * np.sin(np.arange(samples) * np.pi / 4)
    folder.mkdir()
    for number in range(files):
        np.save(
            folder / f"trace_{number}.npy", (shape + 20 * random.standard_normal(samples)).astype(np.int16)
        )


def main() -> None:
    sizes = {"small": (FILES, SAMPLES), "more": (10 * FILES, SAMPLES), "longer": (FILES, 10 * SAMPLES)}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for size, shape in sizes.items():
            write(folder / size, *shape)
        for step, (options, share) in STEPS.items():
            figures = []
            for size, (files, _) in sizes.items():
                figures.append(
                    run(folder, "convert", size, "out.npy", "-n", str(int(files * share)), *options)
                )
                (folder / "out.npy").unlink()
            (seconds, memory), *larger = figures
            grown = ", ".join(
                f"{what} {time / seconds:.1f} times and {peak:.0f} MB"
                for what, (time, peak) in zip(("more files", "longer traces"), larger, strict=True)
            )
            print(f"{step}: {seconds:.1f} s and {memory:.0f} MB; {grown}", flush=True)


if __name__ == "__main__":
    main()
