"""/health for a probe, and /metrics for Prometheus."""

import threading
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING

from flask import Flask, Response, request

from cronledger.access.tokens import app_token
from cronledger.model.errors.refusal import Refusal
from cronledger.web.api.common.routes import required_token
from cronledger.web.gateway import Gateway
from cronledger.web.visitors import require_safe_for_secrets

if TYPE_CHECKING:
    from prometheus_client import Metric

    from cronledger.upkeep.health import Health

PATHS = ("/health", "/metrics")
# By the column of project_health.
_GAUGES = {
    "enabled_tasks": "Tasks that are enabled.",
    "queued_runs": "Runs that wait.",
    "running_runs": "Runs that have started.",
    "abandoned_runs": "Runs whose node has not renewed its lease.",
    "hanging_runs": "Runs for which three were skipped, or that take far longer than ever.",
    "queue_age_ms": "How long the oldest run has waited, after any random delay.",
    "late_triggers": "Schedules that are over ten seconds overdue.",
    "missed_tasks": "Tasks that missed a run in downtime, and have not run since.",
    "lost_accounts": "Env rows that a script or an app took out, and that are not back.",
    "runs_in_last_hour": "Runs that ended in the last hour.",
    "failures_in_last_hour": "Those of them that failed, timed out or were lost.",
    "queued_notifications": "Notifications that wait to be sent.",
    "outbox_age_ms": "How long the oldest of them has waited.",
    "given_up_notifications": "Notifications that were given up in the last 30 days.",
    "backup_age_ms": "How old the newest backup of the store is. Absent while it has none.",
    "failing_backups": "1 if the last scheduled backup failed.",
}
_RECOUNT_SECONDS, _WAIT_SECONDS = 3600, 2


class Monitor:
    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        self._faults: int | None = None
        self._recount_at, self._lock = 0.0, threading.Lock()

    def add_to(self, app: Flask) -> None:
        app.add_url_rule("/health", "health", self.health)
        app.add_url_rule("/metrics", "metrics", self.metrics)

    def health(self) -> Response:
        """Answers ok or unavailable, and no more, since anyone may ask."""
        if self._gateway.is_ready():
            return Response("ok\n", mimetype="text/plain")
        return Response("unavailable\n", 503, mimetype="text/plain")

    def metrics(self) -> Response:
        from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, generate_latest
        from prometheus_client.registry import Collector

        token = self._token()
        with self._gateway.acting_on(token, to_write=False) as actor:
            from cronledger.upkeep.health import project_health  # few nodes are ever scraped

            health = project_health(actor, self._gateway.node_context.home)
        families = list(_families(health, self._fault_count(token)))

        class Found(Collector):
            def collect(self) -> list["Metric"]:
                return families

        registry = CollectorRegistry()
        registry.register(Found())
        return Response(generate_latest(registry), content_type=CONTENT_TYPE_LATEST)

    def _token(self) -> str:
        """Returns the request's token. Prometheus may give an app's id and secret instead."""
        given = request.authorization
        if given and given.type == "basic" and f"{given.username}{given.password}".isprintable():
            require_safe_for_secrets(self._gateway)
            with self._gateway.pool.lend(to_write=True) as store:
                address = (request.remote_addr or "")[:64]
                client_id, secret = given.username or "", given.password or ""
                try:
                    return app_token(store, client_id, secret, address).text
                except Refusal as refusal:
                    # The panel's protocol answers this one with 200, which a scraper would believe.
                    if refusal.code != "secret_rejected":
                        raise
        return required_token()

    def _fault_count(self, token: str) -> int | None:
        """Returns the store's faults, counted hourly in a thread: that may outlast a scrape."""
        with self._lock:
            if time.monotonic() >= self._recount_at:
                self._recount_at = time.monotonic() + _RECOUNT_SECONDS
                counting = threading.Thread(target=self._count, args=(token,), daemon=True)
                counting.start()
                counting.join(_WAIT_SECONDS)
        return self._faults

    def _count(self, token: str) -> None:
        try:
            with self._gateway.acting_on(token, to_write=False) as actor:
                from cronledger.upkeep.health import count_faults

                self._faults = count_faults(actor)
        except Refusal as refusal:
            self._faults, self._recount_at = None, 0
            self._gateway.say(f"{refusal.code}: The store's faults could not be counted.")


def _families(health: "Health", faults: int | None) -> Iterator["Metric"]:
    from prometheus_client.core import GaugeMetricFamily as Gauge

    for column, meaning in _GAUGES.items():
        name, value = column, health.figures[column]
        if value is None:
            continue
        if column.endswith("_ms"):
            name, value = f"{column.removesuffix('_ms')}_seconds", value / 1000
        gauge = Gauge(f"cronledger_{name}", meaning, labels=["project"])
        gauge.add_metric([health.figures["project_id"]], value)
        yield gauge
    troubled = sum(1 for node in health.nodes if node["troubles"])
    yield Gauge("cronledger_living_nodes", "Schedulers that are there.", len(health.nodes))
    yield Gauge("cronledger_troubled_nodes", "Those of them that report a trouble.", troubled)
    if faults is not None:
        yield Gauge(
            "cronledger_store_faults",
            "What `verify` would find without the checkpoints, counted hourly.",
            faults,
        )
