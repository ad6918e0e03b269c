"""ForestService's methods, from request message to reply message, in one module a topic."""

from weald_server.handlers import importance, models, prediction, similarity
from weald_server.handlers.rpcs import RPCS

__all__ = ["RPCS", "importance", "models", "prediction", "similarity"]
