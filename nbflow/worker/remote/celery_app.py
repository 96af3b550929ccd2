"""Celery as a transport, and its worker."""

import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING, Any

from nbflow.model.errors import InputError, NbflowError
from nbflow.model.messages import Job
from nbflow.model.spec import TaskSpec
from nbflow.system.project import Project

if TYPE_CHECKING:
    from nbflow.worker.remote.agent import Agent

_TASK = "nbflow.serve"
_RESEND_SECONDS = 10


def make_app(project: Project) -> Any:
    try:
        from celery import Celery
    except ImportError:
        raise InputError(
            "Celery is missing. Install it with: pip install 'celery[redis]'"
        ) from None
    if not project.settings.broker_url:
        raise InputError("Celery needs the setting `broker_url`, such as redis://localhost:6379/0.")
    app = Celery("nbflow", broker=project.settings.broker_url, set_as_current=False)
    app.conf.update(
        task_ignore_result=True,  # Workers record outcomes in the database.
        # A worker reserves only what it has room for. A message that comes twice is claimed once.
        task_acks_late=True,
        worker_prefetch_multiplier=1,
        task_default_queue="default",
        task_publish_retry=False,
        broker_connection_retry_on_startup=True,
        broker_connection_max_retries=None,
        broker_transport_options={"socket_timeout": 5, "socket_connect_timeout": 5},
    )
    return app


class CeleryTransport:
    def __init__(self, project: Project) -> None:
        self._app = make_app(project)
        self._sent_at: dict[str, float] = {}
        self._producer: Any = None

    def send(self, session: str, job: Job, task: TaskSpec) -> None:
        with self._connected() as producer:
            self._app.send_task(_TASK, (session,), queue=task.queue, producer=producer)
        self._sent_at[session] = time.monotonic()

    def waiting(self, session: str, job: Job, task: TaskSpec) -> str:
        if time.monotonic() - self._sent_at.get(session, 0) > _RESEND_SECONDS:
            with self._connected() as producer:
                queued = producer.channel.queue_declare(task.queue, durable=True, auto_delete=False)
            if not queued.message_count:  # It went to a worker that died, or the broker lost it.
                self.send(session, job, task)
            self._sent_at[session] = time.monotonic()
        return f"Waits for a Celery worker on the queue {task.queue!r}"

    def failures(self, sessions: Collection[str]) -> dict[str, str]:
        return {}  # Only silence shows that a worker is gone.

    def finish(self, session: str) -> None:
        self._sent_at.pop(session, None)

    @contextmanager
    def _connected(self) -> Iterator[Any]:
        try:
            if self._producer is None:
                connection = self._app.connection_for_write().ensure_connection(max_retries=0)
                self._producer = self._app.amqp.Producer(connection.default_channel)
            yield self._producer
        except Exception as error:  # Each kind of broker has errors of its own.
            self._producer = None
            raise NbflowError(f"Waits for the broker, which can't be reached: {error}") from error


@cache
def _agent() -> "Agent":
    """Each of Celery's pool processes makes its own, and its fork servers start by exec."""
    from nbflow.worker.remote.agent import Agent, worker_project

    return Agent(worker_project())


def _serve(session: str) -> None:
    _agent().serve(session)


def run_worker(queues: Sequence[str], concurrency: int | None, name: str | None) -> None:
    from celery.signals import worker_process_shutdown

    from nbflow.worker.remote.agent import check_worker_settings

    project = Project.find()
    app = make_app(project)
    check_worker_settings(project)
    app.task(name=_TASK)(_serve)

    def close(**_: object) -> None:
        if _agent.cache_info().currsize:
            _agent().close()

    worker_process_shutdown.connect(close)
    options = [
        f"--queues={','.join(queues)}",
        "--without-mingle",
        "--without-gossip",
        "--without-heartbeat",
    ]
    options += [f"--concurrency={concurrency}"] * bool(concurrency) + [f"--hostname={name}"] * bool(
        name
    )
    app.worker_main(["worker", *options])
