"""Google's own client, against a server that answers as BigQuery's REST reference says."""

import json

import pytest

from nbflow.authoring.exceptions import AirflowException
from nbflow.operators.bigquery import operators as tasks
from nbflow.operators.bigquery.hook import BigQueryHook

SCHEMA = {"fields": [{"name": "n", "type": "INTEGER"}, {"name": "name", "type": "STRING"}]}


def error(code, reason):
    return code, {"error": {"code": code, "message": reason, "errors": [{"reason": reason}]}}


class BigQuery:
    """Every query gives `rows`, one a page. A job runs until it has been asked about once."""

    def __init__(self):
        self.jobs, self.queries, self.rows = {}, [], [(1, "a"), (2, "b"), (3, "c")]

    def __call__(self, request):
        body = json.loads(request.body or "{}")
        match request.method, request.path.removeprefix("/bigquery/v2/projects/shop/").split("/"):
            case "POST", ["jobs"]:
                return self.insert(body)
            case "GET", ["jobs", job_id]:
                return 200, self.finish(self.jobs[job_id])
            case "POST", ["jobs", job_id, "cancel"]:
                self.jobs[job_id]["cancelled"] = True
                return 200, {"job": self.jobs[job_id]}
            case "POST", ["queries"]:
                self.queries.append(body)
                job = {"jobReference": {"projectId": "shop", "jobId": "query"}}
                self.insert(job | {"configuration": {"query": {"query": body["query"]}}})
                return 200, self.page(0)
            case "GET", ["queries", _]:
                return 200, self.page(int(request.query.get("pageToken", 0)))
            case "GET", ["datasets", "sales", "tables", "orders"]:
                table = {"projectId": "shop", "datasetId": "sales", "tableId": "orders"}
                return 200, {"tableReference": table, "schema": SCHEMA}
            case "POST", ["datasets"] | ["datasets", _, "tables"]:
                return 200, body
        return error(404, "notFound")

    def insert(self, job):
        job_id = job["jobReference"]["jobId"]
        if job_id in self.jobs:
            return error(409, "duplicate")
        job["jobReference"].setdefault("location", "US")
        self.jobs[job_id] = job | {"status": {"state": "RUNNING"}}
        return 200, self.jobs[job_id]

    def finish(self, job):
        sql = job["configuration"]["query"]["query"]
        if sql != "endless":
            job["status"] = {"state": "DONE"}
        if sql == "nonsense":
            job["status"]["errorResult"] = {"reason": "invalidQuery", "message": "Syntax error"}
        return job

    def page(self, at):
        rows = [{"f": [{"v": str(value)} for value in row]} for row in self.rows[at : at + 1]]
        more = {"pageToken": str(at + 1)} if at + 1 < len(self.rows) else {}
        job = {"projectId": "shop", "jobId": "query", "location": "US"}
        result = {"schema": SCHEMA, "totalRows": str(len(self.rows)), "rows": rows}
        return {"jobComplete": True, "jobReference": job, **result, **more}


@pytest.fixture
def bigquery(web, connect):
    extra = {"api_endpoint": web.url, "is_anonymous": True, "project": "shop"}
    connect("google_cloud_default", conn_type="google_cloud_platform", extra=extra)
    web.app = BigQuery()
    return web.app


def job(sql, **options):
    configuration = {"query": {"query": sql, "useLegacySql": False}}
    return tasks.BigQueryInsertJobOperator(task_id="t", configuration=configuration, **options)


def test_queries_read_every_page_and_outlast_a_rate_limit(bigquery, web):
    web.replies = [error(429, "rateLimitExceeded")]
    assert BigQueryHook().get_records("LIKE '%a%%'") == [[1, "a"], [2, "b"], [3, "c"]]
    assert (bigquery.queries[0]["query"], bigquery.queries[0]["useLegacySql"]) == (
        "LIKE '%a%%'",
        True,
    )
    frame = BigQueryHook().get_pandas_df("WHERE name = %(name)s", {"name": "' OR 1"})
    assert frame.to_dict("list") == {"n": [1, 2, 3], "name": ["a", "b", "c"]}
    sent = bigquery.queries[1]
    assert "OR 1" not in sent["query"] and not sent["useLegacySql"]
    assert sent["queryParameters"][0]["parameterValue"] == {"value": "' OR 1"}
    web.replies = [error(403, "accessDenied")]
    with pytest.raises(Exception, match=r"accessDenied.*connection 'google_cloud_default'"):
        BigQueryHook().get_first("SELECT 1")


def test_jobs(bigquery):
    job_id = job("SELECT 1", location="EU").execute({})
    assert bigquery.jobs[job_id]["jobReference"]["location"] == "EU"
    assert bigquery.jobs[job_id]["status"] == {"state": "DONE"}
    with pytest.raises(AirflowException, match=r"Syntax error.*connection 'google_cloud_default'"):
        job("nonsense").execute({})
    with pytest.raises(AirflowException, match="cancelled"):
        job("endless", result_timeout=0.1).execute({})
    assert [*bigquery.jobs.values()][-1]["cancelled"]


def test_a_job_with_a_fixed_id_runs_once(bigquery):
    first = job("SELECT 1", force_rerun=False).execute({})
    with pytest.raises(AirflowException, match="exists already"):
        job("SELECT 1", force_rerun=False).execute({})
    assert job("SELECT 1", force_rerun=False, reattach_states={"DONE"}).execute({}) == first
    assert len(bigquery.jobs) == 1


def test_a_query_into_a_table(bigquery):
    job_id = tasks.BigQueryOperator(
        task_id="t",
        sql="SELECT 1",
        destination_dataset_table="other:sales.daily$20240315",
        write_disposition="WRITE_TRUNCATE",
        use_legacy_sql=False,
        bigquery_conn_id="google_cloud_default",
    ).execute({})
    query = bigquery.jobs[job_id]["configuration"]["query"]
    assert [*query["destinationTable"].values()] == ["other", "sales", "daily$20240315"]
    assert (query["writeDisposition"], query["useLegacySql"]) == ("WRITE_TRUNCATE", False)


def test_checks_and_the_sensor(bigquery):
    def exists(table):
        sensor = tasks.BigQueryTableExistenceSensor(task_id="t", dataset_id="sales", table_id=table)
        return sensor.poke({})

    assert exists("orders") and not exists("refunds")
    check = tasks.BigQueryCheckOperator(task_id="t", sql="SELECT 1", use_legacy_sql=False)
    assert {"sql", "gcp_conn_id"} <= set(check.template_fields) and "sql" in check.sql_fields
    check.execute({})
    for rows, cause in [([(0, "a")], "check failed"), ([], "no rows")]:
        bigquery.rows = rows
        with pytest.raises(AirflowException, match=cause):
            check.execute({})


def test_a_check_sends_its_parameters(bigquery):
    given = {"name": "n", "parameterType": {"type": "INT64"}, "parameterValue": {"value": "7"}}
    tasks.BigQueryCheckOperator(task_id="t", sql="SELECT @n", query_params=[given]).execute({})
    [sent] = bigquery.queries
    assert (sent["queryParameters"], sent["useLegacySql"]) == ([given], False)


def test_making_a_table_and_reading_a_jobs_rows(bigquery):
    hook = BigQueryHook()
    assert hook.create_empty_dataset("sales", location="EU")["location"] == "EU"
    table = hook.create_table("sales", "new", schema_fields=SCHEMA["fields"])
    assert (str(table.reference), len(table.schema)) == ("shop.sales.new", 2)
    job_id = job("SELECT 1").execute({})
    assert hook.get_query_results(job_id, "US", selected_fields="n") == [
        {"n": n} for n in (1, 2, 3)
    ]
