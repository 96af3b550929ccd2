import pytest

from nbflow.model.masking import Masker
from nbflow.model.records import ConnectionRecord
from nbflow.store import connections, keys, secrets, tables, variables
from nbflow.store.variables import VariableRecord
from nbflow.system.project import Project
from nbflow.worker.logs import Log

PASSWORD = "p@ss/wörd%1"


def test_secrets_are_encrypted_at_rest_and_come_back(database):
    connection = ConnectionRecord(
        "db", "postgres", password=PASSWORD, extra='{"api_key": "k-123456"}'
    )
    connections.put(database, connection)
    variables.put(
        database, VariableRecord("api_token", "t-123456"), VariableRecord("city", "Madrid")
    )
    with database.read() as db:
        rows = str(
            db.execute(tables.connections.select()).all()
            + db.execute(tables.variables.select()).all()
        )
    assert not any(each in rows for each in (PASSWORD, "123456", "Madrid"))
    assert connections.get(database, "db") == connection
    assert (
        secrets.masker(database).mask(f"{PASSWORD} k-123456 t-123456 Madrid")
        == "*** *** *** Madrid"
    )
    assert keys.key_path().stat().st_mode & 0o077 == 0


def test_another_key_is_named_and_lists_still_work(database):
    variables.put(database, VariableRecord("city", "Madrid"))
    keys.key_path().unlink()
    with pytest.raises(keys.WrongKey, match="'city' was encrypted with another key"):
        variables.get(database, "city")
    assert variables.stored(database) == [VariableRecord("city", None)]


def test_the_environment_comes_first(database, monkeypatch):
    variables.put(database, VariableRecord("city", "Madrid"))
    monkeypatch.setenv("AIRFLOW_VAR_CITY", "Lyon")
    assert variables.get(database, "city") == "Lyon"


@pytest.mark.parametrize("spelling", [PASSWORD, "p%40ss%2Fw%C3%B6rd%251", r"p@ss/w\u00f6rd%1"])
def test_a_log_masks_a_secret_however_it_is_split(tmp_path, spelling):
    text = f"url={spelling}, p@s"
    for cut in range(len(text)):
        path = tmp_path / f"{cut}.log"
        log = Log(path, Masker([PASSWORD]))
        log.write(text[:cut])
        log.write(text[cut:])
        log.close()
        assert path.read_text() == "url=***, p@s"


def test_a_log_past_its_limit_marks_the_cut_and_keeps_its_end(tmp_path):
    log = Log(tmp_path / "log", Masker(), limit=1000)
    for _ in range(1000):
        log.write("x" * 999 + "\n")
    log.write("end")
    log.close()
    text = (tmp_path / "log").read_text()
    assert "799003 bytes are cut here" in text
    assert text.endswith("end")


def test_a_log_that_is_opened_again_keeps_to_its_limit(tmp_path):
    for _ in range(2):
        log = Log(tmp_path / "log", Masker(), limit=1_000_000)
        log.write("x" * 900_000)
        log.close()
    text = (tmp_path / "log").read_text()
    assert "600000 bytes are cut here" in text and text.count("x") == 1_200_000


def test_a_log_marks_where_text_could_not_be_written(tmp_path):
    log = Log(tmp_path / "logs/log", Masker())
    (tmp_path / "logs").touch()
    log.write("lost\n")
    (tmp_path / "logs").unlink()
    log.write("kept\n")
    log.close()
    assert (tmp_path / "logs/log").read_text().endswith("Was the disk full?\nkept\n")


def test_state_that_was_unpacked_open_to_others_is_closed_on_use(project):
    project.create()
    project.state.chmod(0o755)
    project.create()
    assert project.state.stat().st_mode & 0o777 == 0o700


def test_a_key_from_openssl_is_the_same_key_as_its_url_safe_spelling(project, monkeypatch):
    monkeypatch.setenv("NBFLOW_FERNET_KEY", "+/" * 21 + "8=")
    token = keys.encrypt(Project(project.root), "kept")
    monkeypatch.setenv("NBFLOW_FERNET_KEY", "-_" * 21 + "8=")
    assert keys.decrypt(Project(project.root), token, "It") == "kept"
