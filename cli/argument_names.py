"""Turning the Python arguments that an error names into the command line's options."""

import re

import click

#: Such as `shares=`, `window="all"` or `masks_off=True`.
_ARGUMENT = re.compile(r"`(?P<name>[a-z_]+)=(?P<value>[^`]*)`")


def with_options(message: str, program: click.Command | None = None) -> str:
    """Use the options of `program`, by default the one that is running. Other arguments stay as they are."""
    program = program or click.get_current_context().find_root().command
    assert isinstance(program, click.Group)
    parameters = (parameter for command in program.commands.values() for parameter in command.params)
    options = {option.name: option.opts[0] for option in parameters if isinstance(option, click.Option)}

    def as_option(argument: re.Match[str]) -> str:
        if argument["name"] not in options:
            return argument[0]
        option, value = options[argument["name"]], argument["value"].strip('"')
        return option if value in ("", "True") else f"{option} {value}"

    return _ARGUMENT.sub(as_option, message)
