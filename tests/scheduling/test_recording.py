"""Storing a few files gives what settling the whole folder would."""

import random

import pytest

from nbflow.model.base import utcnow
from nbflow.model.catalog import Stamps
from nbflow.model.errors import LoadError
from nbflow.model.spec import LoadedFile
from nbflow.scheduler.claims import settle
from nbflow.scheduler.recording import record
from nbflow.store import dag_files, dags
from tests.support.history import spec_of

IDS = "abcde"
FILES = [f"dags/{name}{end}" for name in "abc" for end in (".py", ".ipynb", ".dag.toml")]


def any_load(chance, file):
    if chance.random() < 0.15:
        return LoadedFile(file, errors=(LoadError(file, "Broken"),))
    if file.endswith(".py"):
        ids = chance.sample(IDS, chance.randrange(3))
        specs = [spec_of(each, file, is_imported=chance.random() < 0.3) for each in ids]
    else:
        source = file if file.endswith(".ipynb") else f"dags/{chance.choice('abc')}.ipynb"
        specs = [spec_of(chance.choice(IDS), file, source_file=source)]
    return LoadedFile(file, "source", tuple(specs))


@pytest.mark.parametrize("seed", range(2))
def test_any_change_leaves_the_right_file_with_each_id(database, seed):
    chance = random.Random(seed)
    with database.write() as db:
        for _ in range(150):
            holders = {dag_id: file for dag_id, (file, _) in dags.in_folder(db).items()}
            file = chance.choice(FILES)
            if chance.random() < 0.4:
                record(db, [], [file], utcnow())
            else:
                record(db, [(any_load(chance, file), Stamps())], [], utcnow())

            files = dag_files.find(db).values()
            winners, clashes = settle(files, holders)
            assert dags.in_folder(db) == {
                dag_id: (name, claim.version) for dag_id, (name, claim) in winners.items()
            }
            assert {clash for each in files for clash in each.clashes} == set(clashes)
