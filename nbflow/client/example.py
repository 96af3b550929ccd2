"""The example project that `nbflow init` and the launcher card write."""

from pathlib import Path

from nbflow.system.project import Project

_TEMPLATE = Path(__file__).with_name("example_project")
_NOTEBOOK = "notebooks/sales.ipynb"
_FILES = (_NOTEBOOK, "notebooks/sales.csv", "dags/hello.py")


def create_example(project: Project) -> Path:
    project.create()
    for name in _FILES:
        path = project.root / name
        if not (path.exists() or path.is_symlink()):
            path.parent.mkdir(exist_ok=True)
            path.write_bytes((_TEMPLATE / name).read_bytes())
    return project.root / _NOTEBOOK
