"""Leakage models as JSON files, and the fitted ones that come with masklab. docs/models.md has the format."""

import json
import math
import os
from collections.abc import Callable, Mapping
from dataclasses import asdict, fields, replace
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from ..errors import MasklabError
from ..fileio.text import read_text
from ..isa.processor import Core
from ..isa.registry import RULES
from ..isa.timing import Timing
from ..leakage.effects import BIT_INTERACTION, EFFECTS, INFERRED, Effect
from ..leakage.meetings import MEETINGS, STORED_VALUE
from ..leakage.model import DEFAULT_MODEL, MAX_NOISE, MODELS, LeakageModel
from ..leakage.response import Response
from ..parsing import choose, find_name

#: The fitted models that come with masklab.
CHIPS = ("stm32f3", "sam4s")
_CHIP_FOLDER = Path(__file__).parents[1] / "leakage" / "chips"
MAX_SAMPLES_PER_CYCLE = 32
#: What the engine can follow at once.
MAX_EFFECTS, MAX_LATCHES = 40, 18
_MAX_BYTES = 1 << 20
#: The engine sums whole weights up to this one. Any others make a model take the slower way of a fitted one.
_MAX_WHOLE_WEIGHT = 127
_MAX_WEIGHT, _MAX_STALL, _MAX_LAG_CYCLES, _MAX_IMPULSE, _MAX_CYCLES = 10_000, 32, 8, 4096, 1_000_000
_KNOWN = (*EFFECTS, STORED_VALUE, *MEETINGS)
_NAMES = list(dict.fromkeys(effect.name for effect in _KNOWN))
#: The further pairs of bits that `strict` counts have no name of their own.
_ONLY_STRICT = frozenset(effect for effect in INFERRED if effect.name == BIT_INTERACTION)
_CORES = {"cortex-m0": Core.M0, "cortex-m3-m4": Core.M3_M4, "rv32": Core.RV32}
_CORE_NAMES = {**_CORES, "cortex-m3": Core.M3_M4, "cortex-m4": Core.M3_M4}
_SETTINGS = ("processor", "effects", "weights", "lags", "rules", "noise", "timing", "response")
#: These describe the fit, and change nothing.
_REMARKS = ("about", "r2", "ceiling", "control", "intervals", "missing", "traces", "are_rules_settled")
_RESPONSE = ("samples_per_cycle", "impulse", "delay", "noise_carry", "scale", "bounds", "firmware", "stalls")
_KINDS: dict[type, str] = {dict: "an object", list: "a list", str: "text"}

Value = TypeVar("Value")


def _number(value: Any, what: str, low: float, high: float) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not low <= value <= high:
        raise MasklabError(f"{what} must be a number from {low:,} to {high:,}, not {value!r:.40}")
    return float(value)


def _whole(value: Any, what: str, low: int, high: int) -> int:
    if isinstance(value, str) and value.isascii() and value.removeprefix("-").isdigit() and len(value) < 10:
        value = int(value)  # JSON's keys are text
    if not _number(value, what, low, high).is_integer():
        raise MasklabError(f"{what} must be a whole number, not {value}")
    return int(value)


def _typed(value: Any, kind: type[Value], what: str) -> Value:
    if not isinstance(value, kind):
        raise MasklabError(f"{what} must be {_KINDS[kind]}")
    return value


def _once_each(pairs: list[tuple[str, Value]]) -> dict[str, Value]:
    content: dict[str, Value] = {}
    for key, value in pairs:
        if key in content:
            raise MasklabError(f"it has the key {key!r:.40} twice")
        content[key] = value
    return content


def _object(value: Any, what: str, keys: tuple[str, ...]) -> dict[str, Any]:
    items = _typed(value, dict, what).items()
    return _once_each([(choose(key, keys, f"key of {what}"), item) for key, item in items])


def _by_effect(value: Any, what: str, read: Callable[[Any, str], Value]) -> dict[str, Value]:
    items = _typed(value, dict, what).items()
    return _once_each(
        [(choose(name, _NAMES, "effect"), read(item, f"{what} of {name}")) for name, item in items]
    )


def _weight(value: Any, what: str) -> float:
    return _number(value, what, -_MAX_WEIGHT, _MAX_WEIGHT)


def _effects(
    content: Mapping[str, Any], weighted: Mapping[str, float], core: Core | None
) -> tuple[Effect, ...]:
    """Those of a named model or of a list, and any others with a weight, as far as the `core` has them."""
    given, names = content.get("effects", DEFAULT_MODEL), set(weighted)
    if isinstance(given, str):
        chosen = set(MODELS[choose(given, MODELS, "leakage model")].effects)
    else:
        listed = (_typed(name, str, "an effect") for name in _typed(given, list, "effects"))
        chosen, names = set(), names | {choose(name, _NAMES, "effect") for name in listed}
    effects = tuple(
        effect
        for effect in _KNOWN
        if effect in chosen or (effect.name in names and effect not in _ONLY_STRICT)
    )
    effects = tuple(effect for effect in effects if core is None or core in effect.cores)
    if not effects:
        raise MasklabError("it has no effect")
    for kind in Core:
        own = [effect for effect in effects if kind in effect.cores]
        if len(own) > MAX_EFFECTS or sum(bool(effect.holds) for effect in own) > MAX_LATCHES:
            raise MasklabError(f"a processor can have {MAX_EFFECTS} effects, and {MAX_LATCHES} with a latch")
    return effects


def _timing(value: Any) -> Timing:
    given = _object(value, "timing", tuple(each.name for each in fields(Timing)))
    is_pipelined = given.pop("is_pipelined", False)
    if not isinstance(is_pipelined, bool) or "taken_branch" not in given:
        raise MasklabError("timing needs taken_branch, and is_pipelined must be true or false")
    stalls = {
        name: _whole(cycles, name, 0, 1 if name == "overlap" else _MAX_STALL)
        for name, cycles in given.items()
    }
    return Timing(**stalls, is_pipelined=is_pipelined)


def _shares(value: Any, what: str, reach: int) -> dict[int, float]:
    """An effect's lag, or the share of its weight at each of several."""
    given = value if isinstance(value, dict) else {value: 1} if isinstance(value, int | float) else None
    if not given:
        raise MasklabError(f"{what} must be a number, or an object that gives each lag its share")
    shares = {_whole(lag, what, -reach, reach): _number(share, what, 0, 1) for lag, share in given.items()}
    if not math.isclose(sum(shares.values()), 1, abs_tol=0.02):
        raise MasklabError(f"the shares in {what} must add up to 1")
    return shares


def _response(
    content: Mapping[str, Any], effects: tuple[Effect, ...], weights: Mapping[str, float]
) -> Response:
    given = _object(content.get("response", {}), "response", _RESPONSE)
    rate = _whole(given.get("samples_per_cycle", 1), "samples_per_cycle", 1, MAX_SAMPLES_PER_CYCLE)
    reach = _MAX_LAG_CYCLES * rate
    lags = {effect.name: {effect.lag * rate: 1.0} for effect in effects}
    lags |= _by_effect(content.get("lags", {}), "the lags", lambda value, what: _shares(value, what, reach))
    if strays := sorted(set(lags) - set(weights)):
        raise MasklabError(f"it gives a lag to {strays[0]}, which is not among its effects")
    impulse = tuple(
        _number(value, "impulse", -1, 1) for value in _typed(given.get("impulse", [1]), list, "impulse")
    )
    if not any(impulse) or len(impulse) > _MAX_IMPULSE:
        raise MasklabError(f"impulse must have up to {_MAX_IMPULSE:,} samples, and not all may be zero")
    stalls = _typed(given.get("stalls", {}), dict, "stalls").items()
    return Response(
        samples_per_cycle=rate,
        taps={
            name: {lag: weight * share for lag, share in lags[name].items()}
            for name, weight in weights.items()
            if weight
        },
        impulse=impulse,
        delay=_whole(given.get("delay", 0), "delay", -2 * reach, 2 * reach),
        noise_carry=_number(given.get("noise_carry", 0), "noise_carry", -0.999, 0.999),
        scale=_number(given.get("scale", 1), "scale", 1e-30, 1e30),
        bounds=_by_effect(given.get("bounds", {}), "the bound", _weight),
        firmware=_typed(given.get("firmware", ""), str, "firmware"),
        stalls={
            _whole(cycle, "a stall's cycle", 0, _MAX_CYCLES): _whole(
                cycles, "a stall", -_MAX_CYCLES, _MAX_CYCLES
            )
            for cycle, cycles in stalls
        },
    )


def from_json(value: Any, name: str) -> LeakageModel:
    """The model that a file's content describes."""
    content = _object(value, "a model", (*_SETTINGS, *_REMARKS))
    given = _by_effect(content.get("weights", {}), "the weight", _weight)
    core = None
    if "processor" in content:
        core = _CORE_NAMES[
            choose(_typed(content["processor"], str, "processor"), _CORE_NAMES, "kind of processor")
        ]
    effects = _effects(content, given, core)
    weights = {effect.name: given.get(effect.name, float(effect.weight)) for effect in effects}
    is_plain = all(weight.is_integer() and 0 <= weight <= _MAX_WHOLE_WEIGHT for weight in weights.values())
    model = LeakageModel(name, effects, core=core)
    if is_plain and not {"lags", "response"} & set(content):
        model = replace(
            model, effects=tuple(replace(each, weight=int(weights[each.name])) for each in effects)
        )
    else:
        model = replace(model, response=_response(content, effects, weights))
    if content.get("rules") is not None:
        model = replace(
            model, rules=choose(_typed(content["rules"], str, "rules"), RULES, "set of operand rules")
        )
    if "timing" in content:
        model = replace(model, timing=_timing(content["timing"]))
    return replace(model, noise=_number(content.get("noise", model.noise), "noise", 0, MAX_NOISE))


def rounded(value: float) -> float:
    return float(f"{value:.4g}")


def to_json(model: LeakageModel) -> dict[str, Any]:
    """What `from_json` reads."""
    content: dict[str, Any] = {}
    if model.core:
        content["processor"] = next(name for name, core in _CORES.items() if core == model.core)
    is_strict = any(effect.rotation == each.rotation for effect in model.effects for each in _ONLY_STRICT)
    content["effects"] = "strict" if is_strict else list(model.weights)
    content["weights"] = {name: rounded(weight) for name, weight in model.weights.items()}
    content |= {"rules": model.rules, "noise": rounded(model.noise)}
    if model.timing:
        content["timing"] = asdict(model.timing)
    if response := model.response:
        content["lags"] = {
            name: {
                str(lag): round(weight / response.weights[name], 3) for lag, weight in sorted(taps.items())
            }
            for name, taps in response.taps.items()
        }
        content["response"] = {
            "samples_per_cycle": response.samples_per_cycle,
            "delay": response.delay,
            "noise_carry": round(response.noise_carry, 3),
            "scale": response.scale,
            "bounds": {name: rounded(bound) for name, bound in response.bounds.items()},
            "firmware": response.firmware,
            "stalls": {str(cycle): cycles for cycle, cycles in response.stalls.items()},
            "impulse": [round(value, 4) for value in response.impulse],
        }
    return content


def _read(path: Path, name: str) -> LeakageModel:
    text = read_text(path, _MAX_BYTES)
    try:
        return from_json(json.loads(text, object_pairs_hook=_once_each), name)
    except (ValueError, RecursionError) as error:
        raise MasklabError(f"{path} is not JSON: {error}") from None
    except MasklabError as error:
        raise MasklabError(f"{path} is no leakage model: {error}") from None


@cache
def chip_model(name: str) -> LeakageModel:
    """One of `CHIPS`."""
    return _read(_CHIP_FOLDER / f"{name}.json", name)


def load_model(model: "str | os.PathLike[str] | LeakageModel") -> LeakageModel:
    """A leakage model, from its name or its file.

    Args:
        model: `value`, `overwrite`, `pipeline`, `strict`, the fitted `stm32f3` or `sam4s`, or a `.json` file.

    Returns:
        The model. One from a file is named after that file.

    Raises:
        MasklabError: If the name is unknown, or the file is no leakage model.

    >>> load_model("pipeline").weights["operand-b"]
    16
    """
    if isinstance(model, LeakageModel):
        return model
    if not isinstance(model, str | os.PathLike):
        raise MasklabError(f"the leakage model must be a name, a file or a LeakageModel, not {model!r:.40}")
    path = Path(model).expanduser()
    is_named = isinstance(model, str) and find_name(model, (*MODELS, *CHIPS))
    if not is_named and (path.suffix.lower() == ".json" or path.is_file()):
        return _read(path, path.name)
    name = choose(str(model), (*MODELS, *CHIPS), "leakage model")
    return MODELS[name] if name in MODELS else chip_model(name)
