"""Picks the executor that the settings name."""

from collections.abc import Callable
from functools import partial

from nbflow.worker.executor import Executor, Report
from nbflow.worker.local import LocalExecutor
from nbflow.worker.warm import WarmServers


def executor_for(servers: WarmServers) -> Callable[[Report], Executor]:
    return partial(LocalExecutor, servers)
