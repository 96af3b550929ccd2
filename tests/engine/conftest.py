import pytest

from nbflow.store.database import Database
from tests.engine.bench import Bench


@pytest.fixture
def bench(project):
    bench = Bench(Database(project))
    yield bench
    bench.close()
    bench.database.close()
