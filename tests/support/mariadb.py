"""A real MariaDB server on loopback."""

import getpass
import shutil
import subprocess
import uuid
from contextlib import contextmanager
from tempfile import TemporaryDirectory
from urllib.parse import quote

from tests.support.servers import free_port, is_listening, require, wait_for

PASSWORD = "m@ria/db%2-ñ"


class MariaDB:
    def __init__(self, port):
        self.port = port

    def connect(self):
        import pymysql

        return pymysql.connect(
            host="127.0.0.1", port=self.port, user="tester", password=PASSWORD.encode()
        )

    def new_database(self):
        name = f"test_{uuid.uuid4().hex}"
        with self.connect() as connection:
            connection.query(f"CREATE DATABASE {name} CHARACTER SET utf8mb4")
        return f"mysql://tester:{quote(PASSWORD, safe='')}@127.0.0.1:{self.port}/{name}"


@contextmanager
def mariadb():
    program = require(shutil.which("mariadbd") or shutil.which("/usr/sbin/mariadbd"), "MariaDB")
    port = free_port()
    with TemporaryDirectory() as folder:
        common = ["--no-defaults", f"--datadir={folder}/data", f"--user={getpass.getuser()}"]
        common += ["--innodb-log-file-size=16M", "--innodb-flush-method=nosync"]
        subprocess.run(
            ["mariadb-install-db", *common, "--skip-test-db", "--skip-name-resolve"],
            check=True,
            capture_output=True,
        )
        with open(f"{folder}/users.sql", "w", encoding="utf-8") as script:
            script.write("SET NAMES utf8mb4;\n")
            script.write(f"GRANT ALL ON *.* TO tester@'127.0.0.1' IDENTIFIED BY '{PASSWORD}';\n")
        where = ["--bind-address=127.0.0.1", f"--port={port}", f"--socket={folder}/socket"]
        options = ["--skip-name-resolve", "--max-allowed-packet=64M", f"--init-file={script.name}"]
        server = subprocess.Popen([program, *common, *where, *options], stderr=subprocess.DEVNULL)
        try:
            wait_for(lambda: is_listening(port), "MariaDB")
            yield MariaDB(port)
        finally:
            server.kill()
            server.wait()
