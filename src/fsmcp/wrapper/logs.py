"""Logs on stderr, one line for each event, whatever callers put in their names and paths."""

import json
import logging
from datetime import UTC, datetime


def _timestamp(record: logging.LogRecord) -> str:
    return datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")


class TextFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        message = record.getMessage()
        if not message.isprintable():
            message = "".join(char if char.isprintable() else ascii(char)[1:-1] for char in message)
        line = f"{_timestamp(record)} {record.levelname} {message}"
        if record.exc_info:
            line += "".join(f"\n    {row}" for row in self.formatException(record.exc_info).splitlines())
        return line


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        event = {"time": _timestamp(record), "level": record.levelname.lower(), "message": record.getMessage()}
        event |= getattr(record, "fields", {})
        if record.exc_info:
            event["exception"] = self.formatException(record.exc_info)
        return json.dumps(event)


def configure_logs(level: str, style: str) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter() if style == "json" else TextFormatter())
    # Libraries stay at warnings: below that, some of them log headers and content.
    threshold = logging.getLevelNamesMapping()[level.upper()]
    logging.basicConfig(handlers=[handler], level=max(threshold, logging.WARNING), force=True)
    logging.getLogger("fsmcp").setLevel(threshold)
    logging.captureWarnings(True)
    # Each change is logged, and no line shows these. See "Optimization" in Python's logging guide.
    logging.logThreads = logging.logProcesses = logging.logMultiprocessing = False
    logging._srcfile = None
