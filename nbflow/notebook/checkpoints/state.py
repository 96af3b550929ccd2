"""The state that a task starts from: the checkpoints above it, applied in notebook order."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from nbflow.model.states import TaskState
from nbflow.notebook.analysis.outline import SETUP, Order
from nbflow.notebook.checkpoints.records import Checkpoint, Chunk, Variable
from nbflow.notebook.checkpoints.shelf import Shelf

_RAN = (TaskState.SUCCESS, TaskState.FAILED, TaskState.SKIPPED)


@dataclass
class State:
    tasks: list[str] = field(default_factory=list)
    variables: dict[str, Variable] = field(default_factory=dict)  # Oldest binding first.
    chunks: dict[str, tuple[str, Chunk]] = field(default_factory=dict)  # With their tasks.
    settings: dict[str, bytes] = field(default_factory=dict)
    seeders: dict[str, str] = field(default_factory=dict)
    modules: dict[str, None] = field(default_factory=dict)
    magics: list[tuple[str, str]] = field(default_factory=list)
    registrations: list[str] = field(default_factory=list)
    clashes: dict[str, str] = field(default_factory=dict)  # Why a variable can't be joined.

    def apply(self, checkpoint: Checkpoint) -> None:
        task_id = checkpoint.task_id
        self.tasks.append(task_id)
        for name in (*checkpoint.deleted, *checkpoint.bound):
            self.variables.pop(name, None)
            self.clashes.pop(name, None)
        self.variables |= checkpoint.bound
        for name, variable in checkpoint.altered.items():
            current = self.variables.get(name)
            is_same = current and current.binding == variable.binding
            if current and is_same and variable.replaces in (None, current.key):
                self.variables[name] = variable
        for name, binding in checkpoint.perhaps_bound.items():
            if (current := self.variables.get(name)) and current.binding != binding:
                self.clashes[name] = clash(name, current.task, task_id, "may both have set")
        self.chunks |= {key: (task_id, chunk) for key, chunk in checkpoint.chunks.items()}
        for key, value in checkpoint.settings.items():
            if value is None:
                self.settings.pop(key, None)
            else:
                self.settings[key] = value
        self.seeders |= {key: by for key, by in checkpoint.seeders.items() if by == task_id}
        self.modules |= dict.fromkeys(checkpoint.modules)
        self.magics += checkpoint.magics
        self.registrations += checkpoint.registrations

    def reached_from(self, key: str) -> set[str]:
        reached, waiting = {key}, [key]
        while waiting:
            if held := self.chunks.get(waiting.pop()):
                waiting += set(held[1].borrowed) - reached
                reached.update(held[1].borrowed)
        return reached


def join(checkpoints: Iterable[Checkpoint], order: Order) -> State:
    state = State()
    retired: dict[str, list[tuple[str, str]]] = {}
    for checkpoint in checkpoints:
        for key, winner, name in _displaced(state, checkpoint, order):
            retired.setdefault(key, []).append((winner, name))
        state.apply(checkpoint)
        for key, name in checkpoint.retired.items():
            retired.setdefault(key, []).append((checkpoint.task_id, name))
    # One branch may have kept hold of an object that another went on to change.
    for name, variable in state.variables.items() if retired else ():
        if variable.key in state.chunks:
            keeper = state.chunks[variable.key][0]
            for key in state.reached_from(variable.key) & retired.keys():
                for changer, shared in retired[key]:
                    if order.side_by_side(keeper, changer):
                        above, below = sorted((keeper, changer), key=order.position.__getitem__)
                        how = f"one put in {name!r} what the other changed in"
                        state.clashes[name] = clash(shared, above, below, how)
    return state


def _displaced(
    state: State, checkpoint: Checkpoint, order: Order
) -> Iterator[tuple[str, str, str]]:
    """Where two branches wrote one variable anew: the chunk that loses, who wins, and the name."""
    for name, new in checkpoint.altered.items():
        old = state.variables.get(name)
        if old and old.binding == new.binding and old.key and new.key:
            rival = state.chunks[old.key][0]
            if order.side_by_side(rival, checkpoint.task_id):
                yield (
                    (new.key, rival, name) if new.replaces else (old.key, checkpoint.task_id, name)
                )


def clash(name: str, above: str, below: str, how: str) -> str:
    return (
        f"Tasks {above!r} and {below!r} ran side by side, and {how} {name!r}, so the result could "
        f"differ from Run All. Add the tag after:{above} to {below!r}."
    )


def ran_above(task_id: str, order: Order, states: Mapping[str, TaskState]) -> list[str]:
    """A clean-up task also sees what a failed one left, as the next cell in Jupyter would."""
    return [SETUP, *(each for each in order.ancestors(task_id) if states.get(each) in _RAN)]


def checkpoints_of(
    tasks: Iterable[str], states: Mapping[str, TaskState], shelf: Shelf
) -> Iterator[Checkpoint]:
    for task_id in tasks:
        state = states.get(task_id, TaskState.SUCCESS)
        if state is TaskState.SUCCESS:
            yield shelf.read(task_id)
        elif (checkpoint := shelf.find(task_id)) and checkpoint.state is state:
            yield checkpoint
