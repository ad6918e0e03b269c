"""Logs: one JSON object a line."""

import json
import logging
import traceback
from datetime import UTC, datetime

_logger = logging.getLogger("weald")


def log(event: str, level: int = logging.INFO, /, **fields: object) -> None:
    """Log an event. No field may hold a value from a row."""
    _logger.log(level, event, extra={"fields": fields})


def log_fault(event: str, error: BaseException, **fields: object) -> None:
    """Log where an unexpected exception came from."""
    log(event, logging.ERROR, **fields, **_located(error))


def to_stderr() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_JsonFormatter())
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.captureWarnings(True)
    _logger.setLevel(logging.INFO)


def _located(error: BaseException) -> dict[str, object]:
    # Not the message, which might quote a row.
    frames = traceback.extract_tb(error.__traceback__)
    return {
        "exception": type(error).__name__,
        "stack": [f"{frame.filename}:{frame.lineno} {frame.name}" for frame in frames],
    }


class _JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        error = record.exc_info[1] if record.exc_info else None
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "event": f"fault in {record.name}" if error else record.getMessage(),
            **getattr(record, "fields", {}),
            **(_located(error) if error else {}),
        }
        return json.dumps(entry, default=str)
