"""Numbers, times and names, as people read them. Times are in the server's zone."""

import re
from collections.abc import Sequence
from datetime import datetime

from weald_server.timing import DAY

_LONGEST_NAME = 72
# Control codes, and the marks that would reverse the sentence around a name.
_UNSEEN = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def name(text: str) -> str:
    """A long name loses its middle, since names often differ only at the end."""
    text = _UNSEEN.sub(lambda found: ascii(found[0])[1:-1], text)
    return text if len(text) <= _LONGEST_NAME else f"{text[: _LONGEST_NAME - 21]}…{text[-20:]}"


def quoted(text: str) -> str:
    return f"“{name(text)}”"


def listed(names: Sequence[str], most: int = 3) -> str:
    words = [quoted(each) for each in names[:most]]
    if len(names) > most:
        words.append(f"{len(names) - most:,} more")
    return " and ".join(filter(None, (", ".join(words[:-1]), *words[-1:])))


def counted(count: float, noun: str) -> str:
    return f"{count:,.15g} {noun}" + "s" * (count != 1)


def number(value: float) -> str:
    """About three digits, in few enough letters for an axis."""
    if 999.5 <= abs(value) < 9999.5:
        return f"{value:,.0f}"
    for size, suffix in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if 0.9995 * size <= abs(value) < 999.5 * size:
            return f"{value / size:.3g}{suffix}"
    return f"{value + 0.0:.3g}"


def percent(share: float) -> str:
    return "under 1%" if 0 < share < 0.005 else f"{share:.0%}"


def latency(seconds: float) -> str:
    return f"{number(seconds)} s" if seconds >= 0.9995 else f"{number(seconds * 1000)} ms"


def local(time: float) -> datetime:
    return datetime.fromtimestamp(time).astimezone()


def when(time: float, now: float) -> str:
    """With the hour if it is recent, and the year if it could be mistaken."""
    at = local(time)
    detail = f", {at:%H:%M}" if now - time < 7 * DAY else f" {at.year}" * (now - time > 300 * DAY)
    return f"{at.day} {at:%b}{detail}"


def stamp(time: float) -> str:
    at = local(time)
    return f"{at.day} {at:%b %Y, %H:%M:%S %Z}"
