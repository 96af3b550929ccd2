"""The catalog follows dags/, with no scheduler running."""

import shutil
import sqlite3
from contextlib import closing

import pytest

from nbflow.client import Client
from nbflow.client.sources import discover
from nbflow.model.base import utcnow
from nbflow.scheduler.catalog import Catalog, refresh
from nbflow.scheduler.foreground import Foreground
from nbflow.store import dag_files, dags, tables, variables
from nbflow.store.database import Database
from nbflow.system.project import Project
from tests.support.commands import write
from tests.support.history import add_run, dag_of
from tests.support.notebooks import write_notebook


@pytest.fixture
def store(project):
    database = Database(project)
    yield database
    database.close()


def look(database):
    """The file of each DAG, and the errors."""
    refresh(database)
    with database.read() as db:
        files = {dag_id: file for dag_id, (file, _) in dags.in_folder(db).items()}
        return files, [str(error) for error in dag_files.errors(db)]


def unpause(database, dag_id="a"):
    with database.write() as db:
        dags.set_paused(db, dag_id, False, utcnow())


@pytest.mark.sqlite
def test_an_empty_folder_starts_no_project(store, project):
    refresh(store)
    assert not project.state.exists()


def test_a_found_dag_starts_paused_and_is_not_loaded_twice(database, project):
    write_notebook(project.dags / "a.ipynb", "x = 1", schedule="@daily")
    assert look(database) == ({"a": "dags/a.ipynb"}, [])
    assert dag_of(database).paused
    catalog = Catalog(database)
    assert (catalog.scan(), catalog.has_news) == ([], False)


def test_a_notebook_and_its_schedule_file_are_one_dag(store, project):
    write_notebook(project.dags / "a.ipynb", "x = 1", schedule="@hourly")
    schedule = write(project.dags / "a.dag.toml", 'notebook = "a.ipynb"\nschedule = "@daily"')
    assert look(store) == ({"a": "dags/a.dag.toml"}, [])
    unpause(store)

    write(schedule, 'notebook = "a.ipynb"\nschedule = "@dai')
    assert look(store)[0] == {}  # Its notebook must not run hourly in its place.
    add_run(store, utcnow())
    assert not dag_of(store).paused

    schedule.unlink()
    assert look(store) == ({"a": "dags/a.ipynb"}, [])
    assert dag_of(store).paused
    assert "was removed" in dag_of(store).reason


def test_a_repeated_id_names_both_files_and_stops_only_the_newcomer(store, project):
    original = write_notebook(project.dags / "z.ipynb", "x = 1", dag_id="a")
    look(store)
    shutil.copy(original, project.dags / "copy.ipynb")
    files, (error,) = look(store)
    assert files == {"a": "dags/z.ipynb"}
    assert "dags/copy.ipynb" in error and "dags/z.ipynb" in error
    original.unlink()
    assert look(store) == ({"a": "dags/copy.ipynb"}, [])


def test_a_half_saved_notebook_loses_nothing(store, project):
    path = write_notebook(project.dags / "a.ipynb", "x = 1", schedule="@daily")
    whole = path.read_text()
    look(store)
    unpause(store)
    before = dag_of(store)

    path.write_text(whole[:40])
    files, (error,) = look(store)
    assert files == {} and "a.ipynb" in error
    assert "doesn't load" in dag_of(store).problem

    path.write_text(whole)
    look(store)
    assert dag_of(store) == before


def test_a_renamed_notebook_is_an_error_and_a_moved_project_is_not(project, tmp_path):
    notebook = write_notebook(project.root / "notebooks/sales.ipynb", "x = 1")
    write(project.dags / "a.dag.toml", 'notebook = "../notebooks/sales.ipynb"')
    database = Database(project)
    look(database)
    notebook.rename(notebook.with_name("other.ipynb"))
    files, (error,) = look(database)
    assert files == {} and "a.dag.toml" in error and "notebooks/sales.ipynb" in error

    notebook.with_name("other.ipynb").rename(notebook)
    database.close()
    moved = Database(Project(project.root.rename(tmp_path / "moved")))
    assert look(moved) == ({"a": "dags/a.dag.toml"}, [])
    moved.close()


def test_a_python_file_follows_its_helper_its_variable_and_its_dialect(store, project):
    source = """
        from {} import DAG
        from nbflow import Variable
        from names import PREFIX
        dag = DAG("a", schedule=None, description=PREFIX + Variable.get("team", "nobody"))
    """
    write(project.dags / "a.py", source.format("airflow"))
    assert "names" in look(store)[1][0]

    write(project.dags / "names.py", "PREFIX = 'by '")
    assert look(store) == ({"a": "dags/a.py"}, [])
    unpause(store)
    write(project.dags / "names.py", "PREFIX = 'for '")
    look(store)
    assert dag_of(store).outline.description == "for nobody"
    variables.put(store, variables.VariableRecord("team", "sales"))
    look(store)
    assert (dag_of(store).outline.description, dag_of(store).paused) == ("for sales", False)

    write(project.dags / "a.py", source.format("airflow.sdk"))
    look(store)
    assert dag_of(store).paused
    assert "from Airflow 2 to Airflow 3" in dag_of(store).reason


def test_loading_a_lambda_again_stores_no_new_version(store, project):
    source = """
        from nbflow import DAG, PythonOperator
        with DAG("a"):
            PythonOperator(task_id="t", python_callable=lambda: 1, op_args=[lambda: 2])
    """
    for _ in range(3):
        write(project.dags / "a.py", source)
        assert look(store) == ({"a": "dags/a.py"}, [])
    with store.read() as db:
        assert len(db.execute(tables.versions.select()).all()) == 1


def test_a_look_at_one_dag_loads_no_other_but_sees_a_new_schedule(store, project):
    write_notebook(project.dags / "a.ipynb", "x = 1")
    write_notebook(project.dags / "b.ipynb", "x = 1")
    refresh(store)
    other = dag_of(store, "b")
    write_notebook(project.dags / "b.ipynb", "x = 2")
    write(project.dags / "a.dag.toml", 'notebook = "a.ipynb"\nschedule = "@daily"')

    assert discover(store, "a").file == "dags/a.dag.toml"
    assert dag_of(store, "b") == other
    (project.dags / "b.ipynb").rename(project.dags / "c.ipynb")
    assert not discover(store, "b").in_folder
    assert dag_of(store, "c").in_folder


def test_a_deleted_dag_turns_up_again_paused(store, project):
    write_notebook(project.dags / "a.ipynb", "x = 1", schedule="@daily")
    look(store)
    unpause(store)
    Client(project).dags.delete("a")
    assert look(store) == ({"a": "dags/a.ipynb"}, [])
    assert dag_of(store).paused


def test_a_clear_loads_a_notebook_only_if_it_has_changed(project, monkeypatch):
    write_notebook(project.dags / "a.ipynb", "[task:x] x = 1")
    with Client(project) as client:
        client.runs.trigger("a")
        with monkeypatch.context() as patch:
            patch.delattr(Foreground, "start_loading")
            client.tasks.clear("a")

        write_notebook(project.dags / "a.ipynb", "[task:x] x = 1", "[task:y] y = x")
        client.tasks.clear("a")
        assert [task.task_id for task in client.runs.get("a").tasks] == ["x", "y"]


def test_a_clear_follows_python_that_takes_its_tasks_from_a_database(project, tmp_path):
    source = f"""
        import sqlite3
        from nbflow import DAG, EmptyOperator
        with DAG("a"):
            for (name,) in sqlite3.connect("{tmp_path}/jobs.db").execute("SELECT * FROM jobs"):
                EmptyOperator(task_id=name)
    """
    write(project.dags / "a.py", source)
    with Client(project) as client, closing(sqlite3.connect(tmp_path / "jobs.db")) as jobs:
        jobs.executescript("CREATE TABLE jobs AS SELECT 'x'")
        client.runs.trigger("a")
        jobs.executescript("INSERT INTO jobs VALUES ('y')")
        client.tasks.clear("a")
        assert [task.task_id for task in client.runs.get("a").tasks] == ["x", "y"]


def test_a_trigger_follows_a_schedule_that_has_just_taken_its_notebooks_place(store, project):
    write_notebook(project.dags / "a.ipynb", "x = 1")
    look(store)
    write(project.dags / "a.dag.toml", 'notebook = "a.ipynb"')
    with Client(project) as client:
        run = client.runs.trigger("a")
        assert client.dags.pinned("a", run.run_id).spec.file == "dags/a.dag.toml"
