import random
import shlex
import subprocess
from contextlib import closing
from datetime import timedelta
from shutil import which

import pytest

from nbflow import DAG
from nbflow.client import Client
from nbflow.model.base import utcnow
from nbflow.model.errors import NbflowError
from nbflow.model.services import XComQuery
from nbflow.model.states import RunState
from nbflow.model.timetables import parse_moment
from nbflow.scheduler.upkeep import checkpoints, cleaning, trash
from nbflow.scheduler.upkeep.usage import disk_use, run_folders
from nbflow.store import runs, tables, values, xcoms
from nbflow.store.database import Database
from nbflow.system.files import replacing
from nbflow.system.project import Project
from tests.support.commands import COMMAND, nbflow
from tests.support.history import add_run, define, runs_of, spec_of
from tests.support.notebooks import write_notebook

FILES = {"checkpoints/a": 1_000, "logs/a.log": 10, "values/v": 100, "output.ipynb": 1}


def day(number):
    return parse_moment("2024-01-01") + timedelta(number)


def with_checkpoints(project):
    return sorted(
        r for r in run_folders(project) if (project.run_folder(r) / "checkpoints").exists()
    )


def test_old_checkpoints_go_and_what_a_resume_needs_stays(database, project):
    rare = add_run(database, day(0), "rare", files=FILES)
    failed = add_run(database, day(0), state="failed", files=FILES)
    running = add_run(database, day(1), state="running", files=FILES)
    good = [add_run(database, day(number), files=FILES) for number in range(2, 17)]

    assert checkpoints.prune(database, day(16)) == 4_000
    assert with_checkpoints(project) == [rare, failed, running, *good[-11:]]

    good.append(add_run(database, day(17), files=FILES))
    checkpoints.prune(database, day(17))
    assert with_checkpoints(project) == [rare, failed, running, *good[-11:]]
    use = disk_use(database)
    assert (use.checkpoints, use.logs, use.values, use.notebooks) == (14_000, 190, 1_900, 19)
    assert len(runs_of(database)) == 19


@pytest.mark.parametrize(("megabytes", "kept"), [("0.0025", [3, 4, 5]), ("0", [5])])
def test_the_budget_bounds_older_checkpoints(project, monkeypatch, megabytes, kept):
    monkeypatch.setenv("NBFLOW_CHECKPOINT_BUDGET_MB", megabytes)
    database = Database(project)
    for number in range(5):
        add_run(database, day(number), files=FILES)
    checkpoints.prune(database, day(5))
    assert with_checkpoints(project) == kept


def test_large_xcoms_outlast_the_ten_runs_while_the_budget_has_room(database, project):
    made = [add_run(database, day(n), files=FILES, kind="notebook") for n in range(15)]
    assert checkpoints.prune(database, day(15)) == 0
    assert with_checkpoints(project) == made


READERS = {
    "a later run, with include_prior_dates": ("a", 9, {"state": "failed"}, [3]),
    "a run of the same date": ("b", 0, {"state": "queued"}, [1, 3]),
    "the run that triggered them": ("b", 9, {"state": "running", "started_at": day(1)}, [2, 3]),
}


@pytest.mark.parametrize(("dag_id", "date", "fields", "kept"), READERS.values(), ids=list(READERS))
def test_xcoms_that_may_be_pulled_outlast_the_budget(
    project, monkeypatch, dag_id, date, fields, kept
):
    monkeypatch.setenv("NBFLOW_CHECKPOINT_BUDGET_MB", "0")
    with closing(Database(project)) as database:
        for number in range(3):
            add_run(database, day(number), files=FILES, kind="notebook")
        reader = add_run(database, day(date), dag_id)

        def left_after(**fields):
            with database.write() as db:
                runs.change(db, runs.get(db, reader), **fields)
            checkpoints.prune(database, day(10))
            return sorted(int(path.parts[-3]) for path in project.state.glob("runs/*/values/v"))

        assert left_after(**fields) == kept
        assert left_after(state="success") == ([] if dag_id == "a" else [3])


def test_a_notebook_that_runs_again_and_again_stays_within_the_budget(project, monkeypatch):
    monkeypatch.setenv("NBFLOW_CHECKPOINT_BUDGET_MB", "6")
    path = write_notebook(
        project.root / "a.ipynb",
        "import numpy",
        "[task:a] data = numpy.random.rand(500_000); n = 1",
    )
    with Client(Project(project.root)) as client:
        first, *_ = [client.run(path) for _ in range(3)]
        use = disk_use(client.database)
        assert 8e6 < use.values + use.checkpoints < 9e6
        shown = {each.key: each.value for each in client.tasks.xcoms("a", first.run_id)}
        with client.database.read() as db:
            pruned, kept, _ = xcoms.find(db, XComQuery((1, 2, 3), key="data"))
    assert len(values.load(kept.value, project)) == 500_000
    with pytest.raises(NbflowError, match="checkpoint_budget_mb"):
        values.load(pruned.value, project)
    assert shown["n"] == 1 and shown["data"].startswith("array(")


def test_only_a_retention_setting_expires_runs(database, project):
    define(database, spec_of("brief", keep_days=3), day(0))
    for number in range(6):
        for dag_id in ("brief", "kept"):
            add_run(database, day(number), dag_id, files=FILES)

    assert cleaning.apply_retention(database, day(6)) == cleaning.Cleaned(3, 3_333)
    cleaning.apply_retention(database, day(600))

    assert [run.logical_date for run in runs_of(database, "brief")] == [day(5)]
    assert len(runs_of(database, "kept")) == 6
    assert sorted(run_folders(project)) == sorted(run.id for run in runs_of(database))


def test_a_negative_retention_deletes_nothing(database):
    with pytest.raises(NbflowError, match="keep_days must be more than 0"):
        DAG("forever", keep_days=-1)
    define(database, spec_of("stored", keep_days=-1), day(0))
    for number in range(3):
        add_run(database, day(number), "stored")
    assert cleaning.apply_retention(database, day(6)).runs == 0


def test_clean_frees_rows_versions_and_files_in_batches(database, project, monkeypatch):
    monkeypatch.setattr(cleaning, "_BATCH", 4)
    running = add_run(database, day(0), state="running")
    *_, recent, latest = [add_run(database, day(n), files=FILES) for n in range(1, 13)]

    assert cleaning.clean(database, day(11)) == cleaning.Cleaned(10, 11_110)

    assert [run.id for run in runs_of(database)] == [running, recent, latest]
    assert sorted(run_folders(project)) == [recent, latest]
    with database.read() as db:
        assert len(db.execute(tables.sources.select()).all()) == 3


def test_the_clean_command_deletes_nothing_unasked(project):
    database = Database(project)
    for number in range(3):
        add_run(database, day(number))
    assert "a unit" in nbflow("db", "clean", "--older-than", "30", "-y", expect=2).stderr
    assert "months" in nbflow("db", "clean", "--older-than", "6m", "-y", expect=2).stderr
    assert "2 runs" in nbflow("db", "clean", "--older-than", "30d", "--dry-run").stdout
    nbflow("db", "clean", "--older-than", "30d", input="", expect=2)
    assert len(runs_of(database)) == 3
    nbflow("db", "clean", "--clean-before-timestamp", "2024-01-01 23:00Z", "--skip-archive", "-y")
    assert len(runs_of(database)) == 2


def test_a_long_history_is_sampled(project):
    for run in range(1, 451):
        (project.run_folder(run) / "logs").mkdir(parents=True)
        (project.run_folder(run) / "logs/a.log").write_bytes(bytes(10))
    use = disk_use(Database(project))
    assert str(use).startswith("about 4.5 kB (logs 4.5 kB); ")


@pytest.mark.sqlite
def test_cleaning_works_on_a_disk_that_is_full(project, tmp_path):
    alone = ["unshare", "--map-root-user", "--mount"]
    if not which("unshare") or subprocess.run([*alone, "true"]).returncode:
        pytest.skip("This system gives no private mounts")
    with closing(Database(project)) as database:
        for number in range(3):
            add_run(database, day(number), files={"logs/a.log": 100_000})
    trash.keep_reserve(project)
    script = f"""
        mkdir "$1" && mount -t tmpfs -o size=8m tmpfs "$1" && cp -r . "$1/p" && cd "$1/p" || exit 1
        cat /dev/zero > ../rest
        {shlex.join(COMMAND)} start
        {shlex.join(COMMAND)} db clean --older-than 1d --yes
    """
    done = subprocess.run(
        [*alone, "sh", "-c", script, "sh", tmp_path / "disk"], capture_output=True
    )
    assert b"Deleted 2 runs and 200 kB" in done.stdout
    assert b"Error: " in done.stderr and b"Traceback" not in done.stderr


def test_housework_never_makes_a_moved_project_again(project, tmp_path):
    project.create()
    project.root.rename(tmp_path / "moved")
    with pytest.raises(FileNotFoundError, match="moved"), replacing(project.run_folder(1) / "a"):
        pass
    assert not project.root.exists()


def test_a_dry_run_counts_just_what_is_then_deleted(database):
    chance, start = random.Random(1), utcnow() - timedelta(days=100)
    for number in range(60):
        when, state = start + timedelta(chance.randrange(20)), chance.choice(list(RunState))
        run = add_run(database, when, chance.choice("abcdefgh"), state, run_id=f"r{number}")
        ticked = {"run_type": "scheduled", "tick": when + timedelta(seconds=number)}
        with database.write() as db:
            fields = {"ended_at": when} | chance.choice([{}, ticked])
            db.execute(tables.runs.update().filter_by(id=run).values(fields))

    for days, dag_ids in ((15, [*"abcd"]), (15, []), (50, [])):
        before = start + timedelta(days)
        counted = cleaning.count_old_runs(database, before, dag_ids)
        assert 0 < counted == cleaning.delete_old_runs(database, before, dag_ids).runs
