"""Prometheus metrics. No label takes a value that a caller chose."""

import os
from functools import cache

from prometheus_client import REGISTRY, CollectorRegistry, Counter, Gauge, Histogram, generate_latest, multiprocess

SHARED_FOLDER_VARIABLE = "PROMETHEUS_MULTIPROC_DIR"
"""Set for workers, which then keep their figures in files there, so that any of them can report the sum."""

_BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60)

_REQUESTS = Counter("mcp_requests_total", "Tool calls and transfers, by outcome.", ["tool", "status"])
_DURATION = Histogram("mcp_request_duration_seconds", "Time to answer a call.", ["tool"], buckets=_BUCKETS)
SESSIONS_ACTIVE = Gauge("mcp_sessions_active", "Sessions in the store.", multiprocess_mode="mostrecent")
SESSIONS_EVICTED = Counter("mcp_sessions_evicted_total", "Sessions evicted at MAX_SESSIONS.")
TOKENS_FILE_DAMAGED = Gauge(
    "mcp_tokens_file_damaged", "1 while AUTH_TOKENS_FILE is damaged or missing.", multiprocess_mode="mostrecent"
)


@cache
def _series(tool: str, succeeded: bool) -> tuple[Counter, Histogram]:
    return _REQUESTS.labels(tool, "success" if succeeded else "error"), _DURATION.labels(tool)


def observe(tool: str, succeeded: bool, seconds: float) -> None:
    requests, duration = _series(tool, succeeded)
    requests.inc()
    duration.observe(seconds)


def render() -> bytes:
    if SHARED_FOLDER_VARIABLE not in os.environ:
        return generate_latest(REGISTRY)
    registry = CollectorRegistry()
    multiprocess.MultiProcessCollector(registry)  # type: ignore[no-untyped-call]
    return generate_latest(registry)
