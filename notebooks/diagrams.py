"""The course's drawings: of the measurement, of a processor's latches, and of how values flow."""

from collections.abc import Collection, Mapping, Sequence

from matplotlib.axes import Axes
from matplotlib.patches import FancyBboxPatch, Rectangle

from ..analysis.plots.charts import VERMILION
from .plots import new_figure

Point = tuple[float, float]
_PLAIN, _MARKED = "#DDEEF8", "#FBD9A8"


def _canvas(title: str, width: float, height: float) -> Axes:
    """One unit is an inch."""
    frame = new_figure(width, height + 0.4).subplots()
    frame.set(xlim=(0, width), ylim=(0, height))
    frame.set_title(title, loc="left", fontsize=11)
    frame.set_axis_off()
    return frame


def _box(frame: Axes, at: Point, text: str, size: Point = (1.3, 0.5), marked: bool = False) -> None:
    corner, colour = (at[0] - size[0] / 2, at[1] - size[1] / 2), _MARKED if marked else _PLAIN
    frame.add_patch(
        FancyBboxPatch(corner, *size, "round,pad=0,rounding_size=0.06", fc=colour, ec="k", zorder=3)
    )
    frame.text(*at, text, ha="center", va="center", fontsize=9, zorder=4)


def _wire(frame: Axes, *points: Point, arrow: bool = True) -> None:
    frame.plot(*zip(*points, strict=True), color="black", linewidth=1)
    if arrow:
        style = {"arrowstyle": "-|>", "color": "black", "shrinkA": 0, "shrinkB": 0}
        frame.annotate("", points[-1], points[-2], arrowprops=style)


def measurement() -> None:
    """A shunt resistor in a chip's supply, and the oscilloscope across it."""
    frame = _canvas("Measuring a chip's current", 9, 2.7)
    _box(frame, (0.8, 0.9), "Power supply")
    _box(frame, (3, 0.9), "Shunt resistor", (1.3, 0.35))
    _box(frame, (5.4, 0.9), "Chip, with\nthe secret key", (1.5, 0.7), marked=True)
    _box(frame, (3, 2.2), "Oscilloscope", (2.2, 0.5))
    _box(frame, (8.1, 1.55), "Your computer", (1.5, 1.8))
    _wire(frame, (1.45, 0.9), (2.35, 0.9))
    _wire(frame, (3.65, 0.9), (4.65, 0.9))
    _wire(frame, (5.4, 0.55), (5.4, 0.2), (0.8, 0.2), (0.8, 0.65), arrow=False)
    for x in (2.1, 3.9):
        _wire(frame, (x, 0.9), (x, 1.95), arrow=False)
    _wire(frame, (5.4, 1.25), (5.4, 2.05), (4.1, 2.05))
    _wire(frame, (4.1, 2.35), (7.35, 2.35))
    _wire(frame, (7.35, 0.9), (6.15, 0.9))
    labels = {"voltage =\ncurrent x resistance": (3, 1.5), "trigger:\nstart now": (5.85, 1.65)}
    for text, at in (labels | {"trace": (6.4, 2.48), "plaintext": (6.8, 1.05), "ground": (3, 0.32)}).items():
        frame.text(at[0], at[1], text, ha="center", va="center", fontsize=8)


def core() -> None:
    """The registers that a program names, and the latches that it does not."""
    frame = _canvas("Inside the core. No instruction names the orange latches", 9, 3.1)
    _box(frame, (0.7, 1.6), "Memory", (1.1, 1.8))
    _box(frame, (4, 1.6), "Registers\nr0 to r12", (1.1, 1.8))
    _box(frame, (7.1, 1.6), "ALU\n^  &  +", (0.8, 1.6))
    latches = {
        "Load bus": (2.35, 2.1),
        "Store bus": (2.35, 1.1),
        "Operand A": (5.6, 2.1),
        "Operand B": (5.6, 1.1),
    }
    for name, at in (latches | {"ALU result": (8.4, 1.6)}).items():
        _box(frame, at, name, (1.1, 0.45), marked=True)
    for start, end, y in (
        (1.25, 1.8, 2.1),
        (2.9, 3.45, 2.1),
        (3.45, 2.9, 1.1),
        (1.8, 1.25, 1.1),
        (7.5, 7.85, 1.6),
    ):
        _wire(frame, (start, y), (end, y))
    for y in (1.1, 2.1):
        _wire(frame, (4.55, y), (5.05, y))
        _wire(frame, (6.15, y), (6.7, y))
    _wire(frame, (8.4, 1.83), (8.4, 2.9), (4, 2.9), (4, 2.5))
    frame.text(2.35, 0.35, "ldr and str", ha="center", fontsize=9, family="monospace")
    frame.text(6.3, 0.35, "eor.w d, a, b", ha="center", fontsize=9, family="monospace")


def latch_history(
    title: str, steps: Sequence[tuple[str, Mapping[str, str]]], leaks: Collection[str] = ()
) -> None:
    """A row for each instruction, with what it writes to each latch. An arrow joins a value to the next.

    The arrow into a value that is among the `leaks` is marked.
    """
    latches = list(dict.fromkeys(latch for _, written in steps for latch in written))
    top = 0.55 * len(steps)
    frame = _canvas(title, 9, top + 0.4)
    for row, (instruction, _) in enumerate(steps):
        frame.add_patch(Rectangle((0, top - 0.55 * (row + 1)), 9, 0.55, color=("#F3F3F3", "white")[row % 2]))
        frame.text(0.1, top - 0.55 * row - 0.275, instruction, va="center", fontsize=9, family="monospace")
    for column, latch in enumerate(latches):
        x, above = 2.6 + 6.4 * (column + 0.3) / len(latches), None
        frame.text(x, top + 0.15, latch, ha="center", fontsize=9, weight="bold")
        for row, (_, written) in enumerate(steps):
            if latch in written:
                y, leaking = top - 0.55 * row - 0.275, above is not None and written[latch] in leaks
                _box(frame, (x, y), written[latch], (0.9, 0.28), marked=leaking)
                if above is not None:
                    _wire(frame, (x, above - 0.14), (x, y + 0.14))
                if leaking:
                    frame.text(x + 0.52, y, "leaks", va="center", fontsize=9, color=VERMILION, weight="bold")
                above = y


def flow(title: str, *rows: Sequence[str], marked: Collection[str] = ()) -> None:
    """Each row is a chain of steps from left to right. Those that are `marked` are orange."""
    frame, pitch = _canvas(title, 9, 0.85 * len(rows)), 9 / max(map(len, rows))
    for number, row in enumerate(reversed(rows)):
        y = 0.85 * number + 0.425
        for at, text in enumerate(row):
            _box(frame, (pitch * (at + 0.5), y), text, (pitch - 0.35, 0.62), text in marked)
            if at:
                _wire(frame, (pitch * at - 0.175, y), (pitch * at + 0.175, y))
