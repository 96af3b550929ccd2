"""Celery as a transport, and its worker."""

import os
import time
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec

from nbflow.model.errors import InputError, NbflowError, StoreError
from nbflow.store.database import Database
from nbflow.system.project import Project
from nbflow.worker.remote.transport import Session, Survey

if TYPE_CHECKING:
    from nbflow.worker.remote.runner import Runner

TASK = "nbflow.serve"
_RESEND_SECONDS = 10


def make_app(project: Project) -> Any:
    try:
        from celery import Celery
        from kombu.transport import TRANSPORT_ALIASES
    except ImportError:
        raise InputError(
            "Celery is missing. Install it with: pip install 'celery[redis]'"
        ) from None
    # Celery would take an address without a scheme for RabbitMQ's.
    if (project.settings.broker_url or "").partition("://")[0] not in TRANSPORT_ALIASES:
        raise InputError("Celery needs a `broker_url` like redis://localhost:6379/0.")
    app = Celery("nbflow", broker=project.settings.broker_url, set_as_current=False)
    app.conf.update(
        task_ignore_result=True,  # Workers record outcomes in the database.
        # A worker reserves only what it has room for. A message that comes twice is claimed once.
        task_acks_late=True,
        task_reject_on_worker_lost=True,
        worker_prefetch_multiplier=1,
        worker_cancel_long_running_tasks_on_connection_loss=False,
        task_default_queue="default",
        task_publish_retry=False,
        broker_connection_retry_on_startup=True,
        broker_connection_max_retries=None,
        broker_transport_options={
            "socket_timeout": 5,
            "socket_connect_timeout": 5,
            # The driver sends a lost message again, so Redis needn't keep or redeliver any.
            "ack_emulation": False,
        },
    )
    return app


class _Sent(NamedTuple):
    queue: str
    at: float


def _for_redis(session: str, queue: str) -> bytes:
    """Celery's message of protocol 2, as Kombu keeps it in Redis."""
    number = os.urandom(16).hex()
    properties = {
        "body_encoding": "base64",
        "delivery_tag": number,
        "delivery_info": {"exchange": "", "routing_key": queue},
    }
    return msgspec.json.encode(
        {
            "body": msgspec.json.encode(((session,), {}, {})),  # Bytes are written in base64.
            "content-type": "application/json",
            "content-encoding": "utf-8",
            "headers": {"lang": "py", "task": TASK, "id": number},
            "properties": properties,
        }
    )


class CeleryTransport:
    batch_size = 500

    def __init__(self, project: Project) -> None:
        self._project = project
        self._sent: dict[str, _Sent] = {}
        self._reached: dict[str, float] = {}  # When each queue's latest taken message was sent.
        self._producer: Any = None

    @cached_property
    def _app(self) -> Any:
        return make_app(self._project)

    def send(self, *sessions: Session) -> None:
        by_queue = defaultdict(list)
        for session in sessions:
            by_queue[session.task.queue].append(session.name)
        with self._connected() as producer:
            for queue, names in by_queue.items():
                if producer.connection.transport.driver_type == "redis":
                    # Celery makes a round trip for each message, which would limit a large cluster.
                    messages = (_for_redis(name, queue) for name in names)
                    producer.channel.client.lpush(queue, *messages)
                else:
                    for name in names:
                        self._app.send_task(TASK, (name,), queue=queue, producer=producer)
                self._sent |= dict.fromkeys(names, _Sent(queue, time.monotonic()))

    def survey(self, unclaimed: Collection[Session], claimed: Collection[Session]) -> Survey:
        """Only silence shows that a worker is gone, so it knows of no failures."""
        for name in self._sent.keys() - {each.name for each in unclaimed}:
            self.finish(name)
        now, is_empty = time.monotonic(), cache(self._is_empty)
        for each in unclaimed:
            queue, at = self._sent.setdefault(each.name, _Sent(each.task.queue, now))
            # If its turn has passed, it went to a worker that died, or the broker lost it.
            if now - at > _RESEND_SECONDS and (at < self._reached.get(queue, 0) or is_empty(queue)):
                self.send(each)
        waits = "Waits for a Celery worker on the queue {!r}"
        return Survey({each.name: waits.format(each.task.queue) for each in unclaimed}, {})

    def finish(self, session: str) -> None:
        if sent := self._sent.pop(session, None):
            self._reached[sent.queue] = max(sent.at, self._reached.get(sent.queue, 0))

    def _is_empty(self, queue: str) -> bool:
        with self._connected() as producer:
            found = producer.channel.queue_declare(queue, durable=True, auto_delete=False)
        return not found.message_count

    @contextmanager
    def _connected(self) -> Iterator[Any]:
        app = self._app
        try:
            if self._producer is None:
                connection = app.connection_for_write().ensure_connection(max_retries=0)
                self._producer = app.amqp.Producer(connection.default_channel)
            yield self._producer
        except Exception as error:  # Each kind of broker has errors of its own.
            with suppress(Exception):
                self._producer.connection.collect()
            self._producer = None
            raise NbflowError(f"Waits for the broker, which can't be reached: {error}") from error


@cache
def _runner() -> "Runner":
    """Each of Celery's pool processes makes its own, and its fork servers start by exec."""
    from nbflow.worker.remote.agent import worker_project
    from nbflow.worker.remote.runner import Runner

    return Runner(worker_project())


def _serve(session: str) -> None:
    from celery.exceptions import Reject

    from nbflow.worker.remote.agent import Agent

    try:
        Agent(_runner(), session).serve()
    except StoreError as error:
        raise Reject(str(error), requeue=True) from None


def _close(**_: object) -> None:
    if _runner.cache_info().currsize:
        _runner().close()


def run_worker(queues: Sequence[str], concurrency: int | None, name: str | None) -> None:
    from nbflow.worker.remote.agent import check_worker_settings

    project = Project.find()
    app = make_app(project)
    check_worker_settings(project)
    with closing(Database(project)) as database, database.read():
        pass  # Without the database, it would take tasks from workers that can do them.
    from celery.signals import worker_process_shutdown

    app.task(name=TASK)(_serve)
    worker_process_shutdown.connect(_close)
    given = {"queues": ",".join(queues), "concurrency": concurrency, "hostname": name}
    options = [f"--{option}={value}" for option, value in given.items() if value]
    app.worker_main(
        ["worker", "--without-mingle", "--without-gossip", "--without-heartbeat", *options]
    )
