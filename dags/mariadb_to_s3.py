"""Copies a MariaDB table to Parquet on S3, and checks that every row arrived.

It needs `pymysql`, `boto3` and `pyarrow`, two connections and a variable:

    nbflow connections add shop --conn-uri 'mysql://user:password@host/shop'
    nbflow connections add lake --conn-uri 'aws://KEY_ID:SECRET_KEY@/?region_name=eu-west-1'
    nbflow variables set lake_bucket my-bucket
    nbflow run dags/mariadb_to_s3.py -p table orders
"""

from tempfile import TemporaryDirectory

from nbflow import DAG, Param, Variable, task
from nbflow.operators.s3.hook import S3Hook
from nbflow.operators.s3.sql_to_s3 import SqlToS3Operator
from nbflow.operators.sql.mysql import MySqlHook

KEY = "{{ params.table }}/{{ ds }}.parquet"

with DAG("mariadb_to_s3", params={"table": Param("orders", type="string", pattern=r"^\w+$")}):

    @task
    def count_rows(params):
        shop = MySqlHook("shop")
        return shop.get_first(f"SELECT COUNT(*) FROM {shop.quote_table(params['table'])}")[0]

    export = SqlToS3Operator(
        task_id="export",
        sql_conn_id="shop",
        query="SELECT * FROM {{ params.table }}",
        aws_conn_id="lake",
        s3_bucket="{{ var.value.lake_bucket }}",
        s3_key=KEY,
        file_format="parquet",
        replace=True,
    )

    @task
    def verify(key, expected):
        from pyarrow import parquet

        bucket = Variable.get("lake_bucket")
        with TemporaryDirectory() as folder:
            found = parquet.read_metadata(
                S3Hook("lake").download_file(key, bucket, folder)
            ).num_rows
        if found < expected:
            raise ValueError(f"{key} has {found} rows, but the table had {expected}.")
        return f"s3://{bucket}/{key}"

    rows = count_rows()
    rows >> export >> verify(KEY, rows)
