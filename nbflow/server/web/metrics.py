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
        yield from self._project()
        yield from self._pools()
        yield from self._dags()

    def _project(self) -> Iterator[GaugeMetricFamily]:
        status, errors = self._client.scheduler.status(), self._client.dags.errors()
        yield GaugeMetricFamily("nbflow_scheduler_up", "Whether a scheduler runs.", status.running)
        yield GaugeMetricFamily("nbflow_import_errors", "Faults in dags/.", len(errors))
        active = {"running": status.running_runs, "queued": status.queued_runs}
        yield _by("state", "nbflow_runs", "Runs that have not ended.", active)

    def _pools(self) -> Iterator[GaugeMetricFamily]:
        pools = self._client.pools.list()
        sizes = {pool.name: pool.slots for pool in pools}
        used = {pool.name: pool.used for pool in pools}
        yield _by("pool", "nbflow_pool_slots", "A pool's size; -1 is no limit.", sizes)
        yield _by("pool", "nbflow_pool_used_slots", "Slots that tasks hold.", used)

    def _dags(self) -> Iterator[GaugeMetricFamily]:
        paused, failed, ended, seconds = {}, {}, {}, {}
        every = self._client.dags.list(recent=5, next_runs=False)
        for dag in filter(lambda dag: dag.in_folder, every):
            paused[dag.dag_id] = dag.paused
            last = next((run for run in dag.recent_runs if run.ended_at), None)
            if last and (end := last.ended_at):
                failed[dag.dag_id] = last.state == "failed"
                ended[dag.dag_id] = end.timestamp()
                seconds[dag.dag_id] = (end - (last.started_at or end)).total_seconds()
        yield _by("dag_id", "nbflow_dag_paused", "Whether a DAG is paused.", paused)
        yield _by("dag_id", "nbflow_last_run_failed", "Whether the last ended run failed.", failed)
        yield _by("dag_id", "nbflow_last_run_end_timestamp_seconds", "When it ended.", ended)
        yield _by("dag_id", "nbflow_last_run_duration_seconds", "How long it took.", seconds)


def _by(label: str, name: str, about: str, values: Mapping[str, float]) -> GaugeMetricFamily:
    gauge = GaugeMetricFamily(name, about, labels=[label])
    for key, value in values.items():
        gauge.add_metric([key], value)
    return gauge
