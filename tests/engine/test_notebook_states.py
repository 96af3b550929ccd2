from msgspec.structs import replace

from nbflow.model.messages import Job, JobKind
from nbflow.model.records import TaskRecord
from nbflow.model.spec import TaskSpec
from nbflow.model.states import TaskState
from nbflow.scheduler.notebook_states import NotebookStates
from nbflow.scheduler.rules.board import Board
from nbflow.scheduler.rules.graph import Graph
from tests.support.history import spec_of


def test_only_the_first_job_and_the_closing_one_carry_every_state():
    graph = Graph(spec_of(tasks=tuple(TaskSpec(name, notebook="") for name in "abcd")))
    rows = {name: TaskRecord(1, name) for name in "abcd"}
    board = Board(graph, rows.values())
    states = NotebookStates(board, "driver")

    first = states.added_to(Job(1, JobKind.EXECUTE, None, rows["a"]))
    assert (first.states_since, list(first.states)) == ("", list("abcd"))

    board.put(replace(rows["a"], state=TaskState.SUCCESS))
    states.note(board.changed)
    board.changed.clear()
    board.put(replace(rows["b"], state=TaskState.RUNNING))
    second = states.added_to(Job(2, JobKind.EXECUTE, None, rows["b"]))
    assert second.states == {"a": "success", "b": "running"}
    assert second.states_since == first.states_stamp != second.states_stamp

    closing = states.added_to(Job(3, JobKind.CLOSE_NOTEBOOK, None, rows["d"]))
    assert (closing.states_since, list(closing.states)) == ("", list("abcd"))
