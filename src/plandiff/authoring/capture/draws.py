"""Which of a captured program's draws are kept for its runs."""

import base64

from plandiff.authoring.capture.observations import Observations
from plandiff.worker.wire import Draws

_UUID_BYTES = 16
# An id is often cut down to this many of a UUID's digits.
_SHORT_ID = 6


def draws_to_keep(seen: Observations, shown: str) -> Draws | None:
    """Return the clock's readings, and the random bytes that the case shows in any case.

    Other bytes may have become a key or a password, so a run draws its own in their place.
    """
    random = [(site, data if _is_shown(data, shown) else "") for site, data in seen.random]
    useful_sites = {site for site, data in random if data}
    random = [(site, data) for site, data in random if site in useful_sites]
    if not (seen.clock or random):
        return None
    return {"zone": "".join(seen.zone[:1]), "clock": seen.clock, "random": random}


def _is_shown(hexadecimal: str, shown: str) -> bool:
    data = bytes.fromhex(hexadecimal)
    # One or two bytes are too common to look for, and may be one digit of a secret.
    if len(data) < 3:
        return False
    spellings = [hexadecimal, hexadecimal.upper(), str(int(hexadecimal, 16))]
    for encode in (base64.b64encode, base64.urlsafe_b64encode):
        spellings.append(encode(data).decode().rstrip("="))
    if len(data) == _UUID_BYTES and hexadecimal[12] == "4":
        spellings += [hexadecimal[:_SHORT_ID], hexadecimal[:_SHORT_ID].upper()]
    return any(spelling in shown for spelling in spellings)
