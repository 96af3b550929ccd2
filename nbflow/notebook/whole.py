"""Runs a notebook from top to bottom in a kernel of its own, as papermill does."""

from collections.abc import Callable
from pathlib import Path

from nbflow.notebook.attempt import Attempt, Ending
from nbflow.notebook.executed import ExecutedNotebook
from nbflow.notebook.kernels.kernel import Kernel
from nbflow.notebook.kernels.provisioning import start_fresh
from nbflow.notebook.kernelspecs import KernelSpec
from nbflow.notebook.plan import Plan


def run_whole(
    plan: Plan,
    spec: KernelSpec,
    path: Path,
    executed: ExecutedNotebook,
    attempt: Attempt,
    prepare: Callable[[Kernel], None] = lambda kernel: None,
) -> Ending:
    kernel, ending = Kernel(spec, path, start_fresh), None
    try:
        attempt.use(kernel, executed)
        kernel.wait_until_ready()
        executed.metadata["language_info"] = kernel.language_info
        prepare(kernel)
        ending = attempt.run(list(plan.cells()))
        return ending
    except BaseException as error:  # Such as a timeout, which a signal handler raises.
        attempt.ending(str(error) or type(error).__name__)
        raise
    finally:
        attempt.release()
        kernel.close(abruptly=ending is None)
