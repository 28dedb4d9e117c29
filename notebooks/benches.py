"""The one switch between the simulator and a board."""

import os
from collections.abc import Sequence
from typing import Any

from .. import capture, firmware
from ..core import MasklabError


def open_bench(
    on: str, target: str | os.PathLike[str] | Sequence[str | os.PathLike[str]], **options: Any
) -> capture.Simulator | capture.ChipWhisperer:
    """Build some code, and put it on the simulator or on a board.

    Args:
        on: `"sim"` or `"usb"`.
        target: A cipher's name, or the user's files.
        **options: Those of `firmware.build`. On a board the platform defaults to the scope's own target.

    Returns:
        The open bench.

    Raises:
        MasklabError: If `on` is neither, the code does not build, or no board answers.

    >>> open_bench("sim", "gift64")
    <simulated CWLITEARM running gift64 fixsliced, model pipeline>
    """
    place = on.strip().lower()
    if place == "sim":
        return capture.Simulator(firmware.build(target, **options))
    if place != "usb":
        raise MasklabError(f'code runs on "sim" or on "usb", not on {on!r}')
    return capture.ChipWhisperer(lambda platform: firmware.build(target, **{"platform": platform, **options}))
