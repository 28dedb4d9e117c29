"""The one switch between the simulator and a board."""

import os
from collections.abc import Sequence
from typing import Any

from .. import capture, firmware
from ..core import MasklabError


def open_bench(
    on: str, target: str | os.PathLike[str] | Sequence[str | os.PathLike[str]], **options: Any
) -> capture.Simulator | capture.ChipWhisperer:
    """Build `target` with the options of `firmware.build`, and put it on `sim` or `usb`.

    On a board the platform defaults to the scope's own target.

    >>> open_bench("sim", "gift64")
    <simulated CWLITEARM running gift64 fixsliced, model pipeline>
    """
    place = on.strip().lower()
    if place == "sim":
        return capture.Simulator(firmware.build(target, **options))
    if place != "usb":
        raise MasklabError(f'code runs on "sim" or on "usb", not on {on!r}')
    return capture.ChipWhisperer(lambda platform: firmware.build(target, **{"platform": platform, **options}))
