"""Turning the Python arguments that an error names into the command line's options."""

import re
from collections.abc import Mapping

#: Such as `shares=`, `window="all"` or `masks_off=True`.
_ARGUMENT = re.compile(r"`(?P<name>[a-z_]+)=(?P<value>[^`]*)`")


def with_options(message: str, options: Mapping[str, str]) -> str:
    """`options` gives the option for each argument's name. Any other argument is left as it is."""

    def as_option(argument: re.Match[str]) -> str:
        if argument["name"] not in options:
            return argument[0]
        option, value = options[argument["name"]], argument["value"].strip('"')
        return option if value in ("", "True") else f"{option} {value}"

    return _ARGUMENT.sub(as_option, message)
