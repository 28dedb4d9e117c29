"""Finding a ChipWhisperer. The `chipwhisperer` package is optional, and is imported only here."""

import importlib
import io
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from typing import Any

from ...core.errors import MasklabError, install_extra
from ...core.parsing import find_name
from .scope_specs import SCOPE_MODELS

_ACCESS = {
    "linux": "install NewAE's udev rules (50-newae.rules), join their group, and plug it in again",
    "win32": "check in the Device Manager that it has the WinUSB driver",
}


class NoUsb(MasklabError):
    """The system offers no USB at all, as in most containers."""


def access_advice() -> str:
    cure = _ACCESS.get(sys.platform, "plug it in again")
    return f"close any notebook or program that uses the scope, or {cure}"


def chipwhisperer() -> Any:
    """The `chipwhisperer` package, or an error that says how to install it."""
    try:
        return importlib.import_module("chipwhisperer")
    except ImportError as error:
        raise MasklabError(
            f"a board needs the chipwhisperer package, which cannot be imported ({error}); "
            f"with Python 3.12 or older, {install_extra('hardware')}"
        ) from None
    except OSError as error:
        raise MasklabError(
            f"the chipwhisperer package cannot load libusb ({error}); install libusb 1.0"
        ) from None


def describe(error: BaseException) -> str:
    """An error of the package, on one line."""
    return " ".join(str(error).split()) or type(error).__name__


@contextmanager
def calling_library(failure: str, cure: str) -> Iterator[None]:
    """Silence the package, and turn its errors into "`failure` (the error); `cure`".

    It raises anything, even `Warning`, and prints where only results belong.
    """
    try:
        with redirect_stdout(io.StringIO()):
            yield
    except MasklabError:
        raise
    except Exception as error:
        raise MasklabError(f"{failure} ({describe(error)}); {cure}") from error


def list_scopes() -> list[tuple[str, str]]:
    """The name and the serial number of each capture board that is plugged in."""
    package = chipwhisperer()
    products = [model.product_id for model in SCOPE_MODELS.values()]
    try:
        return [(str(device["name"]), str(device["sn"])) for device in package.list_devices(products)]
    except Exception as error:
        if "Unable to communicate" in str(error):
            raise MasklabError(
                f"a ChipWhisperer is plugged in but cannot be opened; {access_advice()}"
            ) from None
        cure = "install libusb 1.0, and pass the device through to a container or virtual machine"
        raise NoUsb(f"cannot list the USB devices ({describe(error)}); {cure}") from None


def open_scope(wanted: str | None) -> Any:
    """The only scope, or the one of that model or serial number."""
    name = wanted and find_name(wanted, SCOPE_MODELS)
    serial = None if name or wanted is None else wanted.strip().lower()
    scopes = list_scopes()
    listing = ", ".join(f"{title} {number}" for title, number in scopes)
    if not scopes:
        raise MasklabError(
            "no ChipWhisperer is plugged in; connect one with a data cable, or use the simulator"
        )
    if wanted is None and len(scopes) > 1:
        raise MasklabError(f"several scopes are plugged in ({listing}); choose one with `scope=SERIAL`")
    numbers = [number for _, number in scopes if number.lower() == serial]
    if serial is not None and not numbers:
        raise MasklabError(f"no scope has the model or serial number {wanted!r}; there is {listing}")
    with calling_library(f"cannot open the scope {wanted or listing}", access_advice()):
        return chipwhisperer().scope(name=name, sn=numbers[0] if numbers else None)
