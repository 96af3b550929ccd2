"""A real PostgreSQL server on loopback, and a new database in it for each test."""

import os
import shutil
import subprocess
import tempfile
import uuid
from pathlib import Path

import pytest

from tests.support.servers import free_port, require

PASSWORD = "pg-s3cret"


class Postgres:
    def __init__(self, folder, syncs=False):
        """Only a benchmark needs `syncs`: what a killed server wrote is there without them."""
        found = shutil.which("initdb") or max(
            Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None
        )
        self.programs = Path(require(found, "PostgreSQL")).resolve().parent
        self.folder, self.port = Path(folder), free_port()
        self.user = "postgres" if os.geteuid() == 0 else None  # It refuses to run as root.
        (self.folder / "password").write_text(PASSWORD)
        if self.user:
            shutil.chown(folder, self.user)
        self._syncs = syncs
        options = "-D data -U postgres -E UTF8 --no-locale --no-sync -A password --pwfile password"
        self._run("initdb", *options.split())

    def _run(self, program, *arguments):
        command = [self.programs / program, *arguments]
        subprocess.run(
            command, cwd=self.folder, user=self.user, check=True, stdout=subprocess.DEVNULL
        )

    def start(self):
        options = f"-p {self.port} -h 127.0.0.1 -k {self.folder} -c fsync={self._syncs}"
        self._run("pg_ctl", "-D", "data", "-l", "log", "-w", "-o", options, "start")

    def stop(self):
        self._run("pg_ctl", "-D", "data", "-m", "immediate", "-w", "stop")

    def url(self, name="postgres"):
        return f"postgresql://postgres:{PASSWORD}@127.0.0.1:{self.port}/{name}"

    def new_database(self):
        name = f"test_{uuid.uuid4().hex}"
        self._execute(f"CREATE DATABASE {name}")
        return self.url(name)

    def drop_database(self, url):
        self._execute(f"DROP DATABASE {url.rpartition('/')[2]} WITH (FORCE)")

    def _execute(self, statement):
        import psycopg

        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(statement)


@pytest.fixture(scope="session")
def postgres_server():
    with tempfile.TemporaryDirectory() as folder:
        server = Postgres(folder)
        server.start()
        yield server
        server.stop()


@pytest.fixture
def postgres_url(postgres_server):
    yield (url := postgres_server.new_database())
    postgres_server.drop_database(url)
