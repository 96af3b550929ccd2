"""However output reaches an executed notebook, it stays within the limits, and a cut is marked."""

import pytest

from nbflow.model.masking import Masker
from nbflow.model.states import TaskState
from nbflow.notebook import outputs
from nbflow.notebook.document import without_outputs
from nbflow.notebook.executed import ExecutedNotebook
from nbflow.notebook.kernels.wire import KernelMessage
from nbflow.notebook.plan import plan_notebook
from tests.support.notebooks import notebook, printed

LIMIT, STRETCH = 100_000, 2_000
PAGE = "x" * 30_000
MARK = "The rest of this cell's is cut"


@pytest.fixture(autouse=True)
def small_limits(monkeypatch):
    monkeypatch.setattr(outputs, "NOTEBOOK_OUTPUT_BYTES", LIMIT)
    monkeypatch.setattr(outputs, "STREAM_CHARACTERS", STRETCH)
    monkeypatch.setattr(outputs, "_SMALL_ERROR", STRETCH)


class Host:
    """A process of a run, which starts from what earlier ones saved."""

    def __init__(self, folder):
        source = without_outputs(notebook("[task:a] 1", "[task:b] 2"))
        plan = plan_notebook(source)
        self.cells = {task.name: task.cells[0] for task in plan.tasks}
        self.executed = ExecutedNotebook(source, plan, folder / "output.ipynb")
        self.executed.recover()

    def hear(self, *messages, task="a"):
        for message in messages:
            self.executed.on_message(self.cells[task], message)

    def saved(self):
        self.executed.save(Masker())
        return self.executed.path.read_text()


def message(kind, *buffers, **content):
    return KernelMessage(kind, "request", content, list(buffers), False)


def text(written):
    return message("stream", name="stdout", text=written)


def shown(html, display=None, kind="display_data"):
    return message(kind, data={"text/html": html}, transient={"display_id": display})


def updated(html, display):
    return shown(html, display, "update_display_data")


def widget(name, *buffers, kind="comm_open", **state):
    data = {"state": {"_model_name": "M"} | state, "buffer_paths": [["value"]] * len(buffers)}
    return message(kind, *buffers, comm_id=name, data=data)


def error(value):
    return message("error", ename="OSError", evalue=value, traceback=[value])


NAMES = "abcdefgh"
FLOODS = {
    "displays": [shown(PAGE)] * 8,
    "text between displays": [text("x" * STRETCH), shown("")] * 60,
    "updates of displays": [each for n in NAMES for each in (shown("", n), updated(PAGE, n))],
    "one update of many displays": [*[shown("", "a")] * 8, updated(PAGE, "a")],
    "widgets": [widget(n, value=PAGE) for n in NAMES],
    "widgets' buffers": [widget(n, PAGE.encode()) for n in NAMES],
    "updates of widgets": [
        each for n in NAMES for each in (widget(n), widget(n, kind="comm_msg", value=PAGE))
    ],
    "text that is escaped in the file": [text("\x1b" * STRETCH), shown("")] * 30,
    "errors": [error(PAGE)] * 8,
}


@pytest.mark.parametrize("flood", FLOODS.values(), ids=list(FLOODS))
def test_too_much_output_is_left_out_but_an_error_is_still_shown(tmp_path, flood):
    host = Host(tmp_path)
    host.hear(*flood)
    host.hear(error("no such file"), task="b")
    saved = host.saved()
    assert len(saved) < 1.15 * LIMIT
    assert MARK in saved and "no such file" in saved


REPLACEMENTS = {
    "a display's update": lambda page: [updated(page, "a")],
    "a cleared cell": lambda page: [message("clear_output"), shown(page, "a")],
    "a widget's update": lambda page: [widget("a", kind="comm_msg", value=page)],
}


@pytest.mark.parametrize("replace", REPLACEMENTS.values(), ids=list(REPLACEMENTS))
def test_output_that_was_replaced_takes_no_room(tmp_path, replace):
    host = Host(tmp_path)
    host.hear(shown("", "a"), widget("a"))
    for number in range(20):
        host.hear(*replace(f"{PAGE} page {number}"))
    saved = host.saved()
    assert "page 19" in saved and "page 18" not in saved and MARK not in saved


@pytest.mark.parametrize("make", [shown, lambda page: widget(page[-1], value=page)])
def test_a_resume_counts_what_the_run_had_already_shown(tmp_path, make):
    for task, names in {"a": "123", "b": "456"}.items():
        host = Host(tmp_path)
        host.hear(*(make(PAGE + name) for name in names), task=task)
        host.executed.record([host.cells[task]], TaskState.SUCCESS, Masker())
    saved = host.saved()
    assert saved.count(PAGE) == 3 and MARK in saved


def test_a_task_that_runs_again_has_its_earlier_room_back(tmp_path):
    for _ in range(2):
        host = Host(tmp_path)
        host.executed.reset([host.cells["a"]])
        host.hear(shown(PAGE), shown(PAGE), widget("a", value=PAGE))
        saved = host.saved()
    assert saved.count(PAGE) == 3 and MARK not in saved


def test_a_cell_that_prints_through_many_saves_keeps_its_end(tmp_path):
    host = Host(tmp_path)
    host.hear(text("start\n"))
    for _ in range(2 * LIMIT // 1_000):
        host.hear(text("a line of progress.\n" * 50))
        host.executed.notebook(Masker())
    host.hear(text("end\n"))
    kept = printed(host.executed.notebook(Masker()))
    assert kept.startswith("start\n") and kept.endswith("end\n")
    assert "characters are cut here" in kept and len(kept) < STRETCH + 100


@pytest.mark.parametrize("secret", ["ABCDEFGHIJKL", "ABCD EFGH IJKL"])
def test_a_cut_leaves_no_part_of_a_secret(tmp_path, secret):
    for margin in range(len(secret)):
        host = Host(tmp_path)
        host.hear(text("-" * margin + secret * STRETCH + "-" * margin))
        head, _, tail = printed(host.executed.notebook(Masker([secret]))).split("\n")
        assert set(head) - {"-"} == set(tail) - {"-"} == {"*"}


def test_the_last_text_of_a_full_notebook_holds_no_part_of_a_secret(tmp_path):
    host = Host(tmp_path)
    host.hear(shown("x" * (LIMIT - 500)), text("-" * 500 + "correct hor"), text("se battery"))
    kept = printed(host.executed.notebook(Masker(["correct horse battery"])))
    assert MARK in kept and "---" in kept and "correct" not in kept
