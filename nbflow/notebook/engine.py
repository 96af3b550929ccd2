"""`papermill --engine nbflow`. papermill imports this whenever it starts, so it imports little."""

import logging
from pathlib import Path
from typing import Any

from papermill.engines import Engine
from papermill.exceptions import PapermillException


class NbflowEngine(Engine):  # type: ignore[misc]
    """Runs all cells in one round trip, obeys `skip` and `%%task`, and saves only at the end."""

    @classmethod
    def execute_managed_notebook(cls, nb_man: Any, kernel_name: str, **options: Any) -> None:
        import nbformat

        from nbflow.model.masking import Masker
        from nbflow.notebook.attempt import Attempt
        from nbflow.notebook.document import without_outputs
        from nbflow.notebook.executed import ExecutedNotebook
        from nbflow.notebook.kernelspecs import choose_kernel
        from nbflow.notebook.plan import plan_notebook
        from nbflow.notebook.whole import run_whole

        for option in ("execution_timeout", "stdout_file", "stderr_file"):
            if options.get(option):
                raise PapermillException(f"The nbflow engine doesn't take {option}. Leave it out.")

        def log(text: str) -> None:
            if options.get("log_output"):
                logging.getLogger("papermill").info(text.rstrip("\n"))

        notebook = without_outputs(nb_man.nb)
        kernel = choose_kernel(notebook, kernel_name)
        plan = plan_notebook(notebook, kernel.language)
        path = Path.cwd() / Path(options.get("input_path") or "notebook.ipynb").name
        executed = ExecutedNotebook(notebook, plan, path)
        try:
            ending = run_whole(plan, kernel, path, executed, Attempt(log))
        finally:
            result = nbformat.from_dict(executed.notebook(Masker()))  # type: ignore[no-untyped-call]
            result.metadata.papermill = nb_man.nb.metadata.papermill
            nb_man.nb = result
        if ending.failure:
            result.metadata.papermill["exception"] = True
