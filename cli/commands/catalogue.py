"""`masklab list`: the ciphers, variants, platforms and leakage models."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import click

from .. import options
from ..terminal import print_json, print_table, say

if TYPE_CHECKING:
    from ...core.shares import AnySharing
    from ...firmware.catalogue import Entry


def _architectures() -> dict[str, list[str]]:
    """The names of the platforms of each architecture."""
    from ...firmware.platforms import PLATFORMS

    platforms_of: dict[str, list[str]] = {}
    for platform in PLATFORMS.values():
        platforms_of.setdefault(platform.architecture, []).append(platform.name)
    return platforms_of


def _served() -> list[tuple[Entry, list[str]]]:
    """Each entry, and the architectures on which its cipher and variant mean that entry."""
    from ...firmware.catalogue import CATALOGUE, select_entries

    chosen = {name: select_entries(None, None, architecture=name) for name in _architectures()}
    return [
        (entry, [name for name, entries in chosen.items() if any(entry is other for other in entries)])
        for entry in CATALOGUE
    ]


def _cipher_rows() -> Iterator[tuple[str, ...]]:
    """For each cipher, a row for the variants that run on the same architectures."""
    from ...core.ciphers import CIPHERS

    order, served = list(_architectures()), _served()
    for name, cipher in CIPHERS.items():
        places: dict[str, set[str]] = {}
        for entry, architectures in served:
            if entry.cipher == name:
                places.setdefault(entry.variant, set()).update(architectures)
        groups: dict[str, list[str]] = {}
        for variant, where in sorted(places.items(), key=lambda item: -len(item[1])):
            text = "all" if len(where) == len(order) else ", ".join(sorted(where, key=order.index))
            groups.setdefault(text, []).append(variant)
        heading = (name, str(cipher.key_bytes))
        for text, variants in groups.items():
            yield *heading, text, ", ".join(variants)
            heading = ("", "")


def _clean_under(variant: str) -> str:
    """The models under which every cipher's entry passes."""
    from ...core.leakage.model import MODELS
    from ...firmware.catalogue import CATALOGUE

    entries = [entry for entry in CATALOGUE if entry.variant == variant]
    if all(entry.only_on == ("aarch64",) for entry in entries):
        return "not modelled"
    return ", ".join(model for model in MODELS if all(model in entry.passes for entry in entries)) or "none"


def _variant_rows() -> Iterator[tuple[str, str, str]]:
    from ...firmware.catalogue import CATALOGUE, DEFAULT_VARIANT, VARIANTS

    for name, description in VARIANTS.items():
        if any(entry.variant == name for entry in CATALOGUE):
            yield f"{name} (default)" if name == DEFAULT_VARIANT else name, _clean_under(name), description


def _choice_rows() -> Iterator[tuple[str, str, str]]:
    """Each choice of --set, with the ciphers and the variants that offer it."""
    from ...firmware.catalogue import CATALOGUE

    offered: dict[tuple[str, tuple[str, ...]], list[Entry]] = {}
    for entry in CATALOGUE:
        for choice in entry.choices.items():
            offered.setdefault(choice, []).append(entry)
    for (name, values), entries in offered.items():
        ciphers = dict.fromkeys(entry.cipher for entry in entries)
        variants = dict.fromkeys(entry.variant for entry in entries)
        yield f"{name}={'|'.join(values)}", ", ".join(ciphers), ", ".join(variants)


def _listing() -> dict[str, Any]:
    """What --json prints."""
    from ...capture.inputs.plans import PLANS
    from ...core.ciphers import CIPHERS
    from ...core.formats.model_file import CHIPS, load_model
    from ...core.isa.registry import RULES
    from ...core.leakage.model import MODELS
    from ...firmware.catalogue import VARIANTS
    from ...firmware.platforms import PLATFORMS

    shown = ("cipher", "variant", "shares", "random_bytes", "passes", "fails", "choices")
    return {
        "ciphers": list(CIPHERS),
        "variants": VARIANTS,
        "entries": [
            {**{name: getattr(entry, name) for name in shown}, "architectures": architectures}
            for entry, architectures in _served()
        ],
        "architectures": _architectures(),
        "platforms": list(PLATFORMS),
        "models": {name: list(load_model(name).weights) for name in (*MODELS, *CHIPS)},
        "rules": list(RULES),
        "plans": PLANS,
    }


def _sharing_text(sharing: AnySharing) -> str:
    """As a description writes it, without what is the default."""
    from ...core.shares import Sharing

    if sharing.shares == 1 and not getattr(sharing, "modulus", None):
        return "none"
    given = {} if isinstance(sharing, Sharing) else vars(sharing)
    settings = [f"{name}={value}" for name, value in given.items() if value and name != "shares"]
    return f"{type(sharing).__name__}({', '.join([str(sharing.shares), *settings])})"


def _list_description(target: str, as_json: bool) -> None:
    """What masklab has understood of a description, which it builds."""
    from ... import firmware

    image = firmware.build(target)
    if image.function is None:
        raise click.UsageError(f"{target} is no description; leave it out to list what is built in")
    arguments = [
        {
            "name": argument.name,
            "kind": type(argument).__name__.lower(),
            "type": argument.dtype.name,
            "count": argument.count,
            "sharing": _sharing_text(argument.shared),
            "bytes": argument.stored_bytes,
        }
        for argument in image.function.signature.arguments
    ]
    functions = image.parsed.users_functions
    if as_json:
        print_json({"function": image.function.symbol, "arguments": arguments, "functions": functions})
        return
    rows = [["" if value is None else str(value) for value in each.values()] for each in arguments]
    print_table(("Argument", "Kind", "Type", "Count", "Sharing", "Bytes"), rows, right=(3, 5))
    say("", f"Functions for --window function:NAME: {', '.join(functions)}")


@options.add(options.JSON)
@click.command("list")
@click.argument("description", required=False)
def list_catalogue(description: str | None, as_json: bool) -> None:
    """List the ciphers, variants, platforms and leakage models, or the arguments in a .py DESCRIPTION."""
    from ...core.isa.registry import PROCESSORS

    if description is not None:
        _list_description(description, as_json)
        return
    listing = _listing()
    if as_json:
        print_json(listing)
        return
    print_table(("Cipher", "Key bytes", "Runs on", "Variants"), _cipher_rows(), right=(1,))
    say("")
    print_table(("Variant", "Clean under", "What it is"), _variant_rows())
    say("")
    print_table(("--set, default first", "Ciphers", "Variants"), _choice_rows())
    say("")
    for architecture, platforms in listing["architectures"].items():
        say(f"Platforms ({architecture}): {', '.join(platforms)}")
    say(f"Leakage models: {', '.join(listing['models'])}")
    for title, rules in {processor.title: processor.rules for processor in PROCESSORS.values()}.items():
        say(f"Operand rules for the {title}: {', '.join(rules)}")
    say(f"Plans: {', '.join(listing['plans'])}")
