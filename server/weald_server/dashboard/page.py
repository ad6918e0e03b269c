"""From a query string to a page."""

import base64
import hashlib
from collections import Counter
from collections.abc import Mapping
from importlib.resources import files
from typing import Any, NamedTuple, get_args
from urllib.parse import urlencode

import jinja2

from weald.errors import InputError, WealdError
from weald_server.dashboard import formats, panels, words
from weald_server.errors import details_of, status_of
from weald_server.monitor.views import State, Viewable
from weald_server.timing import DAY, HOUR

SPANS = {
    "hour": HOUR,
    "day": DAY,
    "week": 7 * DAY,
    "month": 31 * DAY,
    "quarter": 92 * DAY,
    "all": None,
}
_MOST_LISTED = 9

_INLINE = {
    kind: files(__package__).joinpath("templates", name).read_text("utf-8")
    for kind, name in (("style", "style.css"), ("script", "refresh.js"))
}
_ALLOWED = "; ".join(
    f"{kind}-src 'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
    for kind, text in _INLINE.items()
)
HEADERS = {
    "content-security-policy": f"default-src 'none'; {_ALLOWED}; connect-src 'self'; "
    "img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "cache-control": "no-store",
    "referrer-policy": "no-referrer",
    "x-content-type-options": "nosniff",
}

_templates = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.globals |= {"formats": formats, "words": words, "inline": _INLINE, "spans": SPANS}


class Page(NamedTuple):
    html: str
    status: int = 200


def render(monitor: Viewable, query: Mapping[str, str]) -> Page:
    """A refusal is a page too, which keeps refreshing, so that a wall screen recovers by itself."""
    try:
        return Page(_render(monitor, query))
    except WealdError as error:
        status = status_of(error).http
        return Page(_fill("refused", status=status, reason=details_of(error)), status)


def _render(monitor: Viewable, query: Mapping[str, str]) -> str:
    span = query.get("span", "all")
    if span not in SPANS:
        raise InputError(f"span must be one of {', '.join(SPANS)}")
    overview = monitor.overview()
    models = sorted(overview.models, key=lambda each: get_args(State).index(each.state))
    name = query.get("model") or next((each.name for each in models), None)
    shared = {"overview": overview, "counts": Counter(map(words.summary, models))}
    if name is None or query.get("view") == "models":
        return _fill("models", **shared, models=models)

    history = monitor.history(name, SPANS[span], panels.POINTS)
    large = query.get("view") == "inputs"
    listed = models[:_MOST_LISTED]
    if all(each.name != name for each in listed):
        listed = [*listed[: _MOST_LISTED - 1], history.status]
    here = {key: query[key] for key in ("model", "span", "view") if key in query}
    return _fill(
        "model",
        **shared,
        listed=listed,
        history=history,
        status=history.status,
        findings=words.findings(history.status, overview.time, monitor),
        panels=panels.Panels(history, panels.LARGE if large else panels.USUAL),
        span=span,
        large=large,
        link=lambda **changes: "?" + urlencode({k: v for k, v in (here | changes).items() if v}),
    )


def _fill(template: str, **values: Any) -> str:
    return _templates.get_template(f"{template}.html").render(values)
