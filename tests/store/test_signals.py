import select

from nbflow.store import signals


def test_a_commit_wakes_every_listener(database):
    listeners = [database.listen(), database.listen()]
    with database.write(signals.RUNS, signals.DAGS):
        assert listeners[0].drain() == set()
    for listener in listeners:
        assert select.select([listener], [], [], 30)[0]
        assert listener.drain() == {signals.RUNS, signals.DAGS}
        listener.close()
