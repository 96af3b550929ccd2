"""Times SqlToS3Operator against `pandas.read_sql` and an upload, and shows each one's peak memory.

    python -m benchmarks.sql_to_s3 --rows 5000000

It starts its own MariaDB, PostgreSQL and S3 server, and runs each export in a new process. Times
leave out imports, for both sides.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import time
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

COLUMNS = "id BIGINT, customer INTEGER, product VARCHAR(40), price DOUBLE PRECISION, day DATE"
FILL = {
    "mariadb": "SELECT seq, seq * 7 % 100003, CONCAT('product ', seq % 5000), seq % 9973 / 100,"
    " DATE '2024-01-01' + INTERVAL seq % 365 DAY FROM seq_1_to_{rows}",
    "postgres": "SELECT n, n * 7 % 100003, 'product ' || n % 5000, n % 9973 / 100.0,"
    " DATE '2024-01-01' + n % 365 FROM generate_series(1, {rows}) n",
    "sqlite": "WITH RECURSIVE c(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM c WHERE n < {rows})"
    " SELECT n, n * 7 % 100003, 'product ' || (n % 5000), n % 9973 / 100.0,"
    " date('2024-01-01', (n % 365) || ' days') FROM c",
}
QUERY = "SELECT * FROM orders"
OPTIONS = {"parquet": {}, "csv": {"index": False}, "json": {"orient": "records", "lines": True}}


def with_nbflow(file_format):
    from nbflow.operators.s3.sql_to_s3 import SqlToS3Operator

    SqlToS3Operator(
        task_id="export",
        sql_conn_id="db",
        query=QUERY,
        s3_bucket="bench",
        s3_key="orders",
        file_format=file_format,
        pd_kwargs=OPTIONS[file_format],
        replace=True,
    ).execute({})


def with_pandas(file_format):
    import pandas

    from nbflow.authoring.hooks import BaseHook

    frame = pandas.read_sql(QUERY, BaseHook.get_hook("db").get_conn())
    getattr(frame, f"to_{file_format}")("orders", **OPTIONS[file_format])
    BaseHook.get_hook("aws_default").get_conn().upload_file("orders", "bench", "orders")


def measure(way, file_format):
    for name in ("boto3", "pandas", "pyarrow.parquet", "nbflow.store.services"):
        import_module(name)
    started, cpu = time.perf_counter(), time.process_time()
    {"nbflow": with_nbflow, "pandas": with_pandas}[way](file_format)
    seconds, cpu = time.perf_counter() - started, time.process_time() - cpu
    peak = int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1000
    print(json.dumps({"seconds": seconds, "cpu": cpu, "megabytes": peak}))


@contextmanager
def database_uri(kind):
    from tests.support.mariadb import mariadb
    from tests.support.postgres import Postgres

    with TemporaryDirectory() as folder:
        if kind == "sqlite":
            yield f"sqlite:///{folder}/orders.db"
        elif kind == "mariadb":
            with mariadb() as server:
                yield server.new_database()
        else:
            server = Postgres(folder)
            server.start()
            try:
                yield server.new_database()
            finally:
                server.stop()


def compare(kind, file_format, folder):
    def run(way):
        command = [sys.executable, __file__, "--measure", way, "--formats", file_format]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout.splitlines()[-1])

    ours, theirs = run("nbflow"), run("pandas")
    cells = (
        "{seconds:.1f} s, {cpu:.1f} s CPU, {megabytes:.0f} MB".format(**each)
        for each in (ours, theirs)
    )
    ratio = theirs["seconds"] / ours["seconds"]
    print(f"| {kind} | {file_format} | {' | '.join(cells)} | {ratio:.1f}x |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=5_000_000)
    parser.add_argument("--databases", nargs="+", choices=FILL, default=list(FILL))
    parser.add_argument("--formats", nargs="+", choices=OPTIONS, default=["parquet", "csv"])
    parser.add_argument("--measure", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.measure:
        return measure(arguments.measure, arguments.formats[0])

    from nbflow.authoring.hooks import BaseHook
    from tests.support.s3 import s3_server

    with TemporaryDirectory() as folder, s3_server() as s3:
        os.environ.update(NBFLOW_HOME=folder, AWS_EC2_METADATA_DISABLED="true")
        os.environ["AIRFLOW_CONN_AWS_DEFAULT"] = json.dumps(s3)
        BaseHook.get_hook("aws_default").create_bucket("bench")
        print("| Database | Format | nbflow | pandas | Faster by |\n|---|---|---|---|---|")
        for kind in arguments.databases:
            with database_uri(kind) as os.environ["AIRFLOW_CONN_DB"]:
                fill = f"INSERT INTO orders {FILL[kind].format(rows=arguments.rows)}"
                BaseHook.get_hook("db").run([f"CREATE TABLE orders ({COLUMNS})", fill])
                for file_format in arguments.formats:
                    compare(kind, file_format, folder)


if __name__ == "__main__":
    main()
