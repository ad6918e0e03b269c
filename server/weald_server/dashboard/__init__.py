"""The built-in dashboard: the monitor's views, as one page of words and SVG."""

from weald_server.dashboard.page import HEADERS, Page, render

__all__ = ["HEADERS", "Page", "render"]
