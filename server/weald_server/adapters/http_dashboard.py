"""The dashboard's route, for any process that can see a monitor."""

from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import Route

from weald_server import dashboard
from weald_server.monitor.views import Viewable


def route(monitor: Viewable) -> Route:
    # Not async, so that the monitor is read on a worker thread and delays no probe.
    def page(request: Request) -> Response:
        html, status = dashboard.render(monitor, request.query_params)
        return HTMLResponse(html, status, dashboard.HEADERS)

    return Route("/", page)
