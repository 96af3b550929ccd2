"""A DAG's graph, as data and as a Graphviz drawing."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from typing import Any

from nbflow.client.views import Edge, Graph, Node, RunView, TaskView
from nbflow.model.errors import NbflowError
from nbflow.model.spec import DagSpec
from nbflow.model.states import TaskState

# Most pressing first: a mapped task shows the first of these that one of its indexes has.
COLOURS = {
    TaskState.FAILED: "#ffcdd2",
    TaskState.UPSTREAM_FAILED: "#ffe0b2",
    TaskState.UP_FOR_RETRY: "#fff9c4",
    TaskState.RUNNING: "#bbdefb",
    TaskState.DEFERRED: "#e1bee7",
    TaskState.UP_FOR_RESCHEDULE: "#b2ebf2",
    TaskState.QUEUED: "#eeeeee",
    TaskState.SCHEDULED: "#eeeeee",
    TaskState.NONE: "#ffffff",
    TaskState.SUCCESS: "#c8e6c9",
    TaskState.SKIPPED: "#f8e1ee",
    TaskState.REMOVED: "#eeeeee",
}


def most_pressing(states: Collection[TaskState]) -> TaskState | None:
    return next((state for state in COLOURS if state in states), None)


def graph_of(spec: DagSpec, run: RunView | None = None, tasks: Iterable[TaskView] = ()) -> Graph:
    by_task: dict[str, list[TaskView]] = defaultdict(list)
    for view in tasks:
        by_task[view.task_id].append(view)
    nodes = []
    for task in spec.tasks:
        views, mapped = by_task[task.task_id], task.width is not None
        counts = Counter(view.state for view in views)
        state = most_pressing(counts)
        reason = next((view.reason for view in views if view.state is state), "")
        counted = dict(counts) if mapped else {}
        nodes.append(
            Node(
                task.task_id, task.operator, task.group, mapped, task.cells, state, counted, reason
            )
        )
    edges = [
        Edge(up, task.task_id, task.labels.get(up, ""))
        for task in spec.tasks
        for up in task.upstream
    ]
    return Graph(spec.dag_id, run, nodes, edges, spec.groups)


def to_dot(graph: Graph) -> Any:
    """A `graphviz.Digraph`. Users' text is escaped, so it never becomes markup."""
    import graphviz

    font = {"fontname": "Helvetica", "fontsize": "11"}
    drawing = graphviz.Digraph(
        graphviz.escape(graph.dag_id),
        graph_attr=font | {"rankdir": "LR", "bgcolor": "white"},
        node_attr=font | {"shape": "box", "style": "rounded,filled", "color": "#757575"},
        edge_attr=font | {"fontsize": "9", "color": "#757575"},
    )

    def name(task_id: str) -> Any:
        return graphviz.escape(task_id.replace(":", "\u2236"))  # To Graphviz a colon means a port.

    def fill(parent: Any, group_id: str | None) -> None:
        for node in members[group_id]:
            title = node.task_id + (" [ ]" if node.mapped else "")
            lines = [graphviz.escape(line) for line in (title, node.state) if line]
            colour = COLOURS[node.state or TaskState.NONE]
            parent.node(name(node.task_id), graphviz.nohtml(r"\n".join(lines)), fillcolor=colour)
        for group in graph.groups:
            if group.parent == group_id:
                with parent.subgraph(name=f"cluster_{group.group_id}") as box:
                    box.attr(label=graphviz.escape(group.label), style="rounded", color="#90a4ae")
                    fill(box, group.group_id)

    known = {group.group_id for group in graph.groups}
    members: dict[str | None, list[Node]] = defaultdict(list)
    for node in graph.nodes:
        members[node.group if node.group in known else None].append(node)
    fill(drawing, None)
    for edge in graph.edges:
        drawing.edge(
            name(edge.upstream), name(edge.downstream), graphviz.escape(edge.label) or None
        )
    return drawing


def picture(graph: Graph, kind: str) -> bytes:
    """The graph as `dot`, or in a format that Graphviz draws, such as `svg` or `png`."""
    import graphviz

    drawing = to_dot(graph)
    try:
        return bytes(drawing.source.encode() if kind in ("dot", "gv") else drawing.pipe(kind))
    except graphviz.ExecutableNotFound:
        raise NbflowError(
            "Drawing a graph needs Graphviz's `dot` program. Install the package graphviz "
            "with apt, brew or conda."
        ) from None
