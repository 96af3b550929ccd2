import pytest

from nbflow.authoring.exceptions import AirflowException
from nbflow.model.errors import InputError
from nbflow.operators.http import HttpHook, HttpOperator, HttpSensor

BUSY = (429, "", {"Retry-After": "0"})


@pytest.fixture
def api(web, connect):
    fields = {"login": "me", "password": "p@ss/ñ%", "extra": {"X-Api-Key": "k-123", "timeout": 60}}
    connect("http_default", conn_type="http", host=f"{web.url}/v1", **fields)
    return web


@pytest.mark.parametrize(
    ("uri", "url"),
    [
        ("http://api.test", "http://api.test/x"),
        ("https://api.test/v1/", "https://api.test/v1/x"),
        ("http://api.test:8443/https", "https://api.test:8443/x"),
        ("http://https%3A%2F%2Fapi.test%2Fv1:8443", "https://api.test:8443/v1/x"),
    ],
)
def test_base_url(connect, uri, url):
    assert HttpHook(http_conn_id=connect("api", uri)).url_from_endpoint("/x") == url


def test_a_request_carries_the_connections_login_and_headers(api):
    assert HttpHook("GET").run("items", {"q": "a&b"}).text == "ok"
    [request] = api.requests
    assert (request.path, request.query) == ("/v1/items", {"q": "a&b"})
    assert request.headers["Authorization"] == "Basic bWU6cEBzcy/DsSU="
    assert request.headers["X-Api-Key"] == "k-123" and "timeout" not in request.headers


def test_a_busy_server_is_asked_again_and_a_broken_one_is_not(api):
    api.replies = [BUSY, BUSY]
    assert HttpHook().run(json={"a": 1}).text == "ok"
    assert [request.body for request in api.requests] == [b'{"a": 1}'] * 3
    for replies, status in [([BUSY] * 5, 429), ([(500, "")], 500), ([(401, "")], 401)]:
        api.replies = replies
        with pytest.raises(AirflowException, match=f"^{status}:.*connection 'http_default'"):
            HttpHook().run()
        assert api.replies == []


def test_credentials_go_to_no_other_server(api, start_web):
    other = start_web()
    api.replies = [(302, "", {"Location": other.url})]
    HttpHook("GET").run()
    assert not {"Authorization", "X-Api-Key"} & set(other.requests[0].headers)
    with pytest.raises(InputError, match="isn't on the host"):
        HttpHook("GET").run(other.url)


def test_paging(api):
    api.replies = [(200, {"rows": [1], "next": "c2"}), BUSY, (200, {"rows": [2], "next": None})]
    task = HttpOperator(
        task_id="t",
        method="GET",
        data={"size": 1},
        pagination_function=lambda reply: (at := reply.json()["next"]) and {"data": {"at": at}},
        response_filter=lambda replies, ds: [ds, *(reply.json()["rows"] for reply in replies)],
    )
    assert task.execute({"ds": "2024-03-15"}) == ["2024-03-15", [1], [2]]
    assert api.requests[-1].query == {"size": "1", "at": "c2"}


def test_sensor(api):
    api.replies = [(404, ""), (200, "soon"), (200, "ready"), (500, "")]
    sensor = HttpSensor(task_id="t", endpoint="s", response_check=lambda r: r.text == "ready")
    assert [sensor.poke({}) for _ in range(3)] == [False, False, True]
    with pytest.raises(AirflowException, match="500"):
        sensor.poke({})
