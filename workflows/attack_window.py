"""Which rounds to record for an attack."""

from ..analysis.attacks.attack_point import AttackPoint
from ..core import MasklabError
from ..firmware import Image


def attack_window(image: Image, window: str | None) -> str | None:
    """The given window, or by default the rounds that CPA needs. It is an error if CPA does not apply."""
    if image.reference is None:
        raise MasklabError("the code claims to be no cipher; see `cipher=`")
    if window is not None and image.window_named(window).span == "key-schedule":
        raise MasklabError("the key schedule sees no input to correlate with")
    stages = AttackPoint.of(image.reference).stages
    return f"rounds:1-{stages + 2}" if window is None and image.rounds else window
