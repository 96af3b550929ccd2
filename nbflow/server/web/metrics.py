"""The project's state, for Prometheus."""

from collections.abc import Iterator, Mapping

from prometheus_client import generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from nbflow.client import Client


def exposition(client: Client) -> str:
    return generate_latest(_Gauges(client)).decode()


class _Gauges(Collector):
    def __init__(self, client: Client) -> None:
        self._client = client

    def collect(self) -> Iterator[GaugeMetricFamily]:
        client = self._client
        status, pools = client.scheduler.status(), client.pools.list()
        dags = [dag for dag in client.dags.list(recent=5) if dag.in_folder]
        yield GaugeMetricFamily("nbflow_scheduler_up", "Whether a scheduler runs.", status.running)
        yield GaugeMetricFamily(
            "nbflow_import_errors", "Faults in dags/.", len(client.dags.errors())
        )
        active = {"running": status.running_runs, "queued": status.queued_runs}
        yield _by("state", "nbflow_runs", "Runs that have not ended.", active)
        yield _by(
            "pool",
            "nbflow_pool_slots",
            "A pool's size; -1 is no limit.",
            {p.name: p.slots for p in pools},
        )
        yield _by(
            "pool",
            "nbflow_pool_used_slots",
            "Slots that tasks hold.",
            {p.name: p.used for p in pools},
        )
        yield _by(
            "dag_id",
            "nbflow_dag_paused",
            "Whether a DAG is paused.",
            {d.dag_id: d.paused for d in dags},
        )
        failed, ended, seconds = {}, {}, {}
        for dag in dags:
            for run in reversed(dag.recent_runs):
                if run.ended_at:
                    failed[dag.dag_id], ended[dag.dag_id] = (
                        run.state == "failed",
                        run.ended_at.timestamp(),
                    )
                    seconds[dag.dag_id] = (
                        run.ended_at - (run.started_at or run.ended_at)
                    ).total_seconds()
        yield _by(
            "dag_id", "nbflow_last_run_failed", "Whether the latest ended run failed.", failed
        )
        yield _by("dag_id", "nbflow_last_run_end_timestamp_seconds", "When it ended.", ended)
        yield _by("dag_id", "nbflow_last_run_duration_seconds", "How long it took.", seconds)


def _by(label: str, name: str, about: str, values: Mapping[str, float]) -> GaugeMetricFamily:
    gauge = GaugeMetricFamily(name, about, labels=[label])
    for key, value in values.items():
        gauge.add_metric([key], value)
    return gauge
