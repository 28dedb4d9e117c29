"""`masklab doctor`: what works on this machine and its bench, and how to fix what does not."""

from __future__ import annotations

from dataclasses import asdict, replace
from typing import Any

import click

from .. import options
from ..argument_names import with_options
from ..failures import FAILURE
from ..terminal import print_json, say

_MARKS = {"ok": "ok", "absent": "--", "failed": "FAIL"}
_CHOICES = (options.SCOPE, options.PLATFORM, options.COMPILER)


@options.add(options.ON, *_CHOICES, options.JSON)
@click.command()
def doctor(**values: Any) -> int:
    """Check the compilers, the extras, USB access and any board, and say how to fix each failure.

    A board that is plugged in gets test firmware in place of what it has. --on sim leaves it alone, and
    --on usb makes it a failure to find none.
    """
    from ...workflows.doctor import examine

    if values["on"] == "sim":
        options.refuse(values, (options.SCOPE, options.PLATFORM), "--on sim tests no board")
    checks = []
    for check in examine(on=values["on"], **options.given(values, _CHOICES)):
        check = replace(check, detail=with_options(check.detail), cure=with_options(check.cure))
        checks.append(check)
        if not values["as_json"]:
            say(f"{_MARKS[check.status]:<5}{check.name:<15}{check.detail}")
            if check.cure:
                say(f"{'':<20}To fix: {check.cure}")
    failed = [check.name for check in checks if check.status == "failed"]
    if values["as_json"]:
        print_json({"ok": not failed, "checks": [asdict(check) for check in checks]})
    else:
        say(
            "",
            f"Failed: {', '.join(failed)}." if failed else "Nothing failed. What is marked -- is optional.",
        )
    return FAILURE if failed else 0
