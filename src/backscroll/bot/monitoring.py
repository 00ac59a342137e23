"""The health check and Prometheus metrics, on a separate port so that the public address never exposes them."""

import asyncio
import contextlib
from collections.abc import Iterable, Sequence

import prometheus_client as prometheus
from aiohttp import web
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from backscroll.bot.context import BotContext
from backscroll.core import metrics
from backscroll.storage.db.database import DatabaseUnavailableError
from backscroll.storage.queue.backlog import QueueStats, get_queue_stats

_DURATION_BUCKETS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2, 5, 10, 30, 120)
_QUERY_TIMEOUT_SECONDS = 5


class Monitor(Collector):
    """Serves /healthz and /metrics, and collects the queue and health gauges."""

    def __init__(self) -> None:
        self.context: BotContext | None = None
        """None while the bot is starting."""
        self._queues: Sequence[QueueStats] = ()

    def create_application(self) -> web.Application:
        """Register the metrics with Prometheus and return the application. Earlier observations are not exported."""
        prometheus.disable_created_metrics()  # type: ignore[no-untyped-call]
        for metric in metrics.HISTOGRAMS:
            _register_histogram(metric)
        for metric in metrics.COUNTERS:
            _register_counter(metric)
        prometheus.REGISTRY.register(self)
        application = web.Application()
        application.router.add_get("/healthz", self._handle_health)
        application.router.add_get("/metrics", self._handle_metrics)
        return application

    def collect(self) -> Iterable[Metric]:
        """Yield the gauges for queue depth, queue age, health and process count."""
        depth = GaugeMetricFamily("backscroll_queue_depth", "What waits, for all processes together.", labels=["queue"])
        age = GaugeMetricFamily("backscroll_queue_age_seconds", "How long the oldest has waited.", labels=["queue"])
        for queue in self._queues:
            depth.add_metric([queue.name], queue.depth)
            if queue.oldest_age_seconds is not None:
                age.add_metric([queue.name], queue.oldest_age_seconds)
        yield from (depth, age)
        yield GaugeMetricFamily(
            "backscroll_healthy", "1 while /healthz answers 200.", self._get_unhealthy_reason() is None
        )
        if self.context:
            yield GaugeMetricFamily("backscroll_processes", "Processes at work.", self.context.cluster.process_count)

    def _get_unhealthy_reason(self) -> str | None:
        """Return why this process is unhealthy, or None.

        A Telegram or model outage does not count, because replacing the process would not help.
        """
        if not self.context:
            return "starting"
        if self.context.cluster.is_stopping:
            return "stopping"
        return None if self.context.cluster.has_recent_heartbeat else "out of touch with the database"

    async def _handle_health(self, _: web.Request) -> web.Response:
        """Respond with 200, or with 503 and the reason."""
        unhealthy_reason = self._get_unhealthy_reason()
        return web.Response(text=f"{unhealthy_reason or 'ok'}\n", status=503 if unhealthy_reason else 200)

    async def _handle_metrics(self, _: web.Request) -> web.Response:
        """Refresh the queue gauges and respond with all metrics in Prometheus text format."""
        self._queues = await self._measure_queues()
        headers = {"Content-Type": prometheus.CONTENT_TYPE_PLAIN_0_0_4}
        return web.Response(body=prometheus.generate_latest(), headers=headers)

    async def _measure_queues(self) -> Sequence[QueueStats]:
        """Return the queue statistics; none during startup or if the database does not respond."""
        if self.context:
            with contextlib.suppress(DatabaseUnavailableError, TimeoutError):
                async with asyncio.timeout(_QUERY_TIMEOUT_SECONDS), self.context.database.transaction() as tx:
                    return await get_queue_stats(tx)
        return ()


def _register_histogram(metric: metrics.Metric) -> None:
    """Export the observations of `metric` as a Prometheus histogram."""
    histogram = prometheus.Histogram(
        metric.name, metric.description, metric.labels, "backscroll", buckets=_DURATION_BUCKETS
    )
    metric.listener = lambda labels, seconds: histogram.labels(*labels).observe(seconds)


def _register_counter(metric: metrics.Metric) -> None:
    """Export the observations of `metric` as a Prometheus counter."""
    counter = prometheus.Counter(metric.name, metric.description, metric.labels, "backscroll")
    # Token counts come from model servers; a negative one must not fail the answer.
    metric.listener = lambda labels, amount: counter.labels(*labels).inc(max(0, amount))
