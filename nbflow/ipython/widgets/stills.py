"""Pictures and tables for where there is no kernel: GitHub, nbconvert, a terminal."""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from html import escape

from nbflow.client import text
from nbflow.client.graphs import picture
from nbflow.client.views import DagSummary, Graph, Grid, LogChunk, SchedulerStatus, XComView
from nbflow.model.errors import NbflowError

Still = dict[str, str]  # By MIME type.

# With the widget's own code, a saved view stays under 100 kB.
MOST_BYTES = 16_000
LOG_BYTES = 6000
MOST_ROWS = 25
_LONGEST_CELL = 100
_COLOUR_CODE = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")


def of_graph(graph: Graph) -> Still:
    title = graph.dag_id + (f": {graph.run.state}" if graph.run else "")
    if len(graph.nodes) > MOST_ROWS:
        counts = Counter(node.state or "not started" for node in graph.nodes)
        return _table(title, [{"state": state, "tasks": count} for state, count in counts.items()])
    rows = [
        {
            "task": node.task_id,
            "after": [edge.upstream for edge in graph.edges if edge.downstream == node.task_id],
        }
        | ({"state": node.state} if graph.run else {})
        for node in graph.nodes
    ]
    table = _table(title, rows)
    with suppress(NbflowError):  # Graphviz isn't installed.
        drawn = picture(graph, "svg").decode()
        svg = re.sub(r"(?s)<!--.*?-->|\n| id=\"\w+\"", " ", drawn[drawn.index("<svg") :])
        if len(svg) <= MOST_BYTES * 0.7:  # Its quotes are escaped once it is saved.
            return {"image/svg+xml": svg, "text/plain": table["text/plain"]}
    return table


def of_grid(grid: Grid) -> Still:
    count = min(len(grid.runs), 10)
    heads = [
        f"{run.logical_date or run.run_after:%m-%d %H:%M} #{run.id}" for run in grid.runs[-count:]
    ]
    rows = [
        {"task": row.task_id} | dict(zip(heads, map(text.mark, row.states[-count:]), strict=True))
        for row in grid.rows
    ]
    return _table(f"{grid.dag_id}: {text.counted(count, 'latest run')}", rows)


def of_log(task_id: str, log: LogChunk) -> Still:
    title = f"{task_id}, attempt {log.try_number}" + (" (the end of its log)" if log.start else "")
    return {"text/plain": f"{title}\n{_COLOUR_CODE.sub('', log.text)}"}


def of_xcoms(dag_id: str, xcoms: Sequence[XComView]) -> Still:
    rows = text.xcom_rows(xcoms)
    return _table(f"{dag_id}: {text.counted(len(rows), 'XCom')}", rows)


def of_status(status: SchedulerStatus, dags: Sequence[DagSummary], total: int) -> Still:
    rows = [
        {
            "DAG": dag.dag_id,
            "schedule": dag.schedule,
            "next run": "paused"
            if dag.paused and dag.next_run
            else text.moment(dag.next_run.run_after if dag.next_run else None),
            "latest runs": " ".join(text.mark(run.state) for run in reversed(dag.recent_runs)),
        }
        for dag in dags
    ]
    which = f" Of {total} DAGs, these ran last." if total > len(dags) else ""
    return _table(f"The scheduler is {'running' if status.running else 'stopped'}.{which}", rows)


def _table(title: str, rows: Sequence[text.Row]) -> Still:
    if not rows:
        return {"text/plain": title}
    shown = [
        {name: text.cell(value)[:_LONGEST_CELL] for name, value in row.items()}
        for row in rows[:MOST_ROWS]
    ]
    while True:
        caption = title + (
            f" (the first {len(shown)} of {len(rows)} rows)" if len(shown) < len(rows) else ""
        )
        lines = [_row("th", list(shown[0])), *(_row("td", list(row.values())) for row in shown)]
        still = {
            "text/html": f"<table><caption>{escape(caption)}</caption>{''.join(lines)}</table>",
            "text/plain": f"{caption}\n{text.table(shown)}",
        }
        if len(shown) == 1 or len("".join(still.values()).encode()) <= MOST_BYTES:
            return still
        shown = shown[: len(shown) // 2]


def _row(tag: str, cells: list[str]) -> str:
    return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"
