"""ForestService's methods, from request message to reply message, in one module a topic."""

from weald_server.handlers import (
    explanation,
    importance,
    models,
    monitoring,
    prediction,
    similarity,
    verification,
)
from weald_server.handlers.rpcs import RPCS

__all__ = [
    "RPCS",
    "explanation",
    "importance",
    "models",
    "monitoring",
    "prediction",
    "similarity",
    "verification",
]
