"""A shell's state, which can be saved as a checkpoint and moved to that of other checkpoints."""

import traceback
import warnings
from collections.abc import Mapping
from contextlib import suppress
from importlib import import_module
from typing import Any

from msgspec.structs import replace

from nbflow.model.states import TaskState
from nbflow.notebook.analysis.flow import Effects
from nbflow.notebook.analysis.libraries import CONFIGURING_MAGICS, DUCKDB
from nbflow.notebook.analysis.outline import SETUP
from nbflow.notebook.analysis.usage import Usage
from nbflow.notebook.checkpoints import parts, seeds
from nbflow.notebook.checkpoints.graph import Walk
from nbflow.notebook.checkpoints.hidden import Hidden
from nbflow.notebook.checkpoints.loading import Loader
from nbflow.notebook.checkpoints.modules import Belongings
from nbflow.notebook.checkpoints.records import Address, Checkpoint, Recipe, Variable
from nbflow.notebook.checkpoints.settings import (
    BEFORE_IMPORTS,
    BEFORE_VARIABLES,
    FOLDER_KEY,
    GENERATOR_KEYS,
    Settings,
)
from nbflow.notebook.checkpoints.shelf import LostCheckpoint, Shelf, title
from nbflow.notebook.checkpoints.state import State
from nbflow.notebook.checkpoints.tracking import Changes, Tracker
from nbflow.notebook.checkpoints.unsaveable import handles
from nbflow.notebook.checkpoints.unsaveable.live import Beginning
from nbflow.notebook.checkpoints.unsaveable.replay import recipe_for


class Workspace:
    def __init__(self, shell: Any, shelf: Shelf, tracker: Tracker, belongings: Belongings) -> None:
        self.state = State()
        self.settings = Settings(belongings)
        self.tracker = tracker
        self._shell, self._shelf, self._belongings = shell, shelf, belongings
        self._namespace: dict[str, Any] = shell.user_ns
        self.hidden = Hidden(shell, belongings)
        self._held: dict[str, Any] = {}  # Unsaveable values, by binding.
        self._errors: dict[str, str] = {}  # Why a binding didn't load, or couldn't be made again.
        self._reordered: dict[str, tuple[str, str]] = {}  # By binding.
        self._settings_before: dict[str, bytes] = {}
        self._magics_run: set[tuple[str, str]] = set()
        self._registered: set[str] = set()

    def save(
        self, blank: Checkpoint, effects: Effects, error: BaseException | None = None
    ) -> Checkpoint:
        """Fills `blank` with all that changed since the last save or move, and writes it."""
        task_id, usage = blank.task_id, Usage()
        usage.add(effects)
        if blank.state is TaskState.SUCCESS:
            usage.surely_binds = effects.surely_binds
        walk = self._walk()
        self.hidden.wanted |= effects.mutates & {DUCKDB}
        with self.hidden.as_variables():
            changes = self.tracker.record(task_id, usage, walk, lambda: effects.code)
            self._add_recipes(task_id, effects, changes, walk)
        frame, frame_locals = self._failing_frame(error)
        stored = {n: self.tracker.store(v, task_id, walk, changes) for n, v in frame_locals.items()}
        before, settings = self._settings_before, self.settings.read(walk)
        differing = [key for key in before | settings if before.get(key) != settings.get(key)]
        seeded = seeds.seeded()
        differing += map(GENERATOR_KEYS.__getitem__, seeded)  # Even if it ends where it began.
        magics = (magic for each in effects.statements for magic in each.magics)
        checkpoint = replace(
            blank,
            **vars(changes),
            folder=self.settings.start,
            settings={key: settings.get(key) for key in differing},
            seeders=self.state.seeders | dict.fromkeys(seeded, task_id),
            modules=tuple(module for each in effects.statements for module in each.modules),
            magics=tuple(
                (each.name, each.line) for each in magics if each.name in CONFIGURING_MAGICS
            ),
            registrations=tuple(effects.registrations),
            kernel=self.tracker.kernel,
            frame=frame,
            frame_locals=stored,
        )
        self._shelf.write(checkpoint)
        self.state.apply(checkpoint)
        self._settings_before = settings
        if blank.state is TaskState.SUCCESS:
            self._magics_run.update(checkpoint.magics)
            self._registered.update(checkpoint.registrations)
            self._let_go()
        return checkpoint

    def note_beginning(self, effects: Effects, will_retry: bool) -> Beginning:
        """Keeps the unsaveable values for a retry, even if the task rebinds them."""
        # A file that is dropped must close, and so flush, as it would in Run All.
        self._held |= {k: v for k, v in self._by_binding().items() if not handles.is_output_file(v)}
        beginning = Beginning(self.tracker, self._belongings)
        beginning.note(effects, will_retry)
        return beginning

    def rewind_handles(self, beginning: Beginning, task_id: str) -> None:
        """Gives up those that an earlier attempt moved and that can't be moved back."""
        for binding in beginning.undo_handles():
            self._held.pop(binding, None)
            self._errors[binding] = f"An earlier attempt of {title(task_id)} may have used it up."
            for name, known in list(self.tracker.known.items()):
                if known.variable.binding == binding:
                    self.forget(name)

    def forget(self, name: str) -> None:
        del self.tracker.known[name]
        self._namespace.pop(name, None)

    def rewind_holders(self, beginning: Beginning) -> None:
        holders = beginning.undo_data()
        for name, known in list(self.tracker.known.items()) if holders else ():
            if (binding := known.variable.binding) in holders:
                self._held[binding] = holders[binding]
                self.tracker.put_unsaveable(name, known.variable, holders[binding], self._walk())

    def move_to(self, state: State) -> list[str]:
        """Loads only what differs. Returns notes on what couldn't be put back.

        Like all that rewinds or remakes a value, it needs `hidden.as_variables`.
        """
        self._held |= self._by_binding()
        known = self.tracker.known
        intact = self.tracker.own_saved(self._walk())
        staying = {
            name
            for name, variable in state.variables.items()
            if variable.key and name in intact and known[name].variable.key == variable.key
        }
        loader = self.loader(state, {at: each for n in staying for at, each in intact[n].items()})
        undisturbed = set(loader.objects)
        del intact
        self.state, self.tracker.known = State(), {}
        for name in known.keys() - staying:
            self._namespace.pop(name, None)
        notes = self._set_up_process(state)
        back = set(staying)
        for _ in range(2):  # A value may run code as it loads, which reads a newer variable.
            absent = [(name, each) for name, each in state.variables.items() if name not in back]
            back.update(name for name, each in absent if self._bring_back(name, each, loader))
        present = {name: each for name, each in state.variables.items() if name in back}
        for name in self._come_apart(state, present, loader, undisturbed):
            del present[name], self._namespace[name]
        self._note_reordered(state, present, loader.reordered)
        notes += self._register(state.registrations) + self.settings.write(state.settings)
        self.state = state
        self.tracker.adopt(present, loader.objects, self._walk())
        self.hidden.put_back(present)
        self.note_settings()
        return [f"Couldn't restore {each}." for each in notes]

    def note_settings(self) -> None:
        self._settings_before = self.settings.read(Walk(self._belongings))

    def run_aside(self, code: str) -> None:
        """The settings, and so the generators that can be saved, stay as they are."""
        try:
            exec(code, self._namespace)
        finally:
            self.settings.write(self._settings_before)

    def missing(self) -> dict[str, Variable]:
        absent = self.state.variables.keys() - self.tracker.known.keys()
        return {name: self.state.variables[name] for name in sorted(absent)}

    def reordered(self) -> dict[str, tuple[str, str]]:
        """The variables that lead to a set in another order, with its own variable and task."""
        variables = self.state.variables.items() if self._reordered else ()
        return {n: self._reordered[v.binding] for n, v in variables if v.binding in self._reordered}

    def remake(self, name: str) -> bool:
        """Replays the statements that made an unsaveable value, if that gives the same value."""
        variable = self.state.variables[name]
        if name in self.tracker.known or not variable.recipe or variable.changed_by is not None:
            return name in self.tracker.known
        try:
            made = self._replay(variable.recipe)
            now = handles.fingerprint(self._walk().handles_in(made[name]))
            if variable.fingerprint not in (None, now):
                raise ValueError("it lacks something that setup did to it")
        except Exception as error:
            self._errors[variable.binding] = f"Making it again failed: {_described(error)}."
            return False
        for member, other in self.missing().items():
            if member in made and other.recipe == variable.recipe and other.changed_by is None:
                self.tracker.put_unsaveable(member, other, made[member], self._walk())
        return name in self.tracker.known

    def why_missing(self, name: str) -> str:
        variable = self.state.variables[name]
        maker, error = variable.task, self._errors.get(variable.binding)
        if variable.key:
            return f"It couldn't be loaded: {error}. {self._shelf.remedy(maker)}"
        story = f"It is {variable.why} from {title(maker)}, which couldn't be saved"
        if variable.changed_by is not None:
            story += f", and {title(variable.changed_by)} has used it"
        elif maker == SETUP and not variable.recipe:
            story += ", and running the code that made it again could change files or tables"
        # What can be made again is as good as new until the first task that used it.
        restart = variable.changed_by if variable.recipe and variable.changed_by else maker
        return " ".join(filter(None, (f"{story}.", error, self._shelf.remedy(restart))))

    def loader(self, state: State, live: Mapping[Address, Any]) -> Loader:
        return Loader(self._shelf, state, self._belongings, live)

    def _walk(self) -> Walk:
        return Walk(self._belongings, in_bulk=not self.tracker.has_branches)

    def _by_binding(self) -> dict[str, Any]:
        known = self.tracker.known
        return {known[n].variable.binding: each for n, each in self.tracker.unsaveable().items()}

    def _set_up_process(self, state: State) -> list[str]:
        self.settings.write(state.settings, BEFORE_IMPORTS)
        failed = []
        loaded = {("load_ext", name) for name in self._shell.extension_manager.loaded}
        for magic in state.magics:
            if magic not in self._magics_run and magic not in loaded:
                self._magics_run.add(magic)
                try:
                    self._shell.run_line_magic(*magic)
                except Exception as error:
                    failed.append(f"%{magic[0]} {magic[1]} ({error})")
        for module in state.modules:
            with suppress(Exception):  # It may be optional. A variable that needs it will say.
                import_module(module)
        self.settings.write(state.settings, BEFORE_VARIABLES)
        return failed

    def _register(self, registrations: list[str]) -> list[str]:
        failed = []
        done, self._registered = self._registered, self._registered.union(registrations)
        for code in (each for each in registrations if each not in done):
            try:
                with warnings.catch_warnings(action="ignore"):  # This kernel may have it already.
                    exec(code, self._namespace)
            except Exception as error:
                failed.append(f"{code} ({error})")
        return failed

    def _bring_back(self, name: str, variable: Variable, loader: Loader) -> bool:
        if variable.key is None:
            is_current = variable.changed_by is None or variable.holder == self.tracker.kernel
            if not is_current or variable.binding not in self._held:
                return False
            self._namespace[name] = self._held[variable.binding]
            return True
        try:
            self._namespace[name] = loader.load(variable.key)
        except LostCheckpoint:
            raise
        except Exception as error:
            self._errors[variable.binding] = _described(error)
            return False
        return True

    def _come_apart(
        self, state: State, present: dict[str, Variable], loader: Loader, undisturbed: set[Address]
    ) -> set[str]:
        """Mends the links of what was loaded, and names the variables where that fails."""
        links = (link for variable in present.values() for link in variable.links)
        disturbed = (link for link in links if not undisturbed.issuperset((link.owner, link.part)))
        names, apart = {each.key: name for name, each in state.variables.items()}, set()
        for link in parts.rejoin(disturbed, loader.objects):
            other = repr(names[link.owner[0]]) if link.owner[0] in names else "another variable"
            for name, variable in present.items():
                reached = state.reached_from(variable.key) if variable.key else ()
                if link in variable.links or link.part[0] in reached:
                    apart.add(name)
                    self._errors[variable.binding] = (
                        f"it shares data with {other}, and would come back as a separate copy"
                    )
        return apart

    def _note_reordered(self, state: State, present: dict[str, Variable], keys: set[str]) -> None:
        holders = {each.key: (name, each.task) for name, each in present.items()}
        for variable in present.values() if keys else ():
            for key in state.reached_from(variable.key or "") & keys:
                self._reordered[variable.binding] = holders.get(key, holders[variable.key])

    def _replay(self, recipe: Recipe) -> dict[str, Any]:
        before, loader = dict(self._namespace), self.loader(self.state, {})
        first = self._shelf.read(SETUP).settings
        opening = self._settings_before | {key: value for key, value in first.items() if value}
        if FOLDER_KEY not in first:
            opening.pop(FOLDER_KEY, None)
        try:
            self.settings.write(opening, BEFORE_IMPORTS)
            for name, then in recipe.inputs.items():
                now = self.state.variables.get(name)
                if now and now.binding == then.binding and now.key == then.key:
                    continue
                if now and now.binding == then.binding and not recipe.is_handle:
                    raise ValueError(f"{name!r}, which it is made from, has changed")
                self._namespace[name] = loader.load(then.key or "")
            source = "".join(f"{statement}\n" for statement in recipe.statements)
            exec(compile(source, "<setup>", "exec", self._shell.compile.flags), self._namespace)
            return {name: self._namespace[name] for name in recipe.makes}
        finally:
            for name in self._namespace.keys() - before.keys():
                del self._namespace[name]
            self._namespace.update(before)
            self.settings.write(self._settings_before)

    def _add_recipes(self, task_id: str, effects: Effects, changes: Changes, walk: Walk) -> None:
        names = [name for name, variable in changes.bound.items() if variable.key is None]
        if not names:
            return
        variables = {name: known.variable for name, known in self.tracker.known.items()}
        unsaveable = self.tracker.unsaveable()
        for name in names:
            recipe = recipe_for(
                name, effects.statements, unsaveable, variables, task_id != SETUP, walk
            )
            changes.bound[name] = replace(changes.bound[name], recipe=recipe)
            self.tracker.known[name].variable = changes.bound[name]

    def _let_go(self) -> None:
        """Of what this line of tasks has rebound. Another branch's values stay."""
        bindings = {each.binding for each in self.state.variables.values()} if self._held else ()
        for binding in self._held.keys() - bindings:
            if not self.tracker.has_branches or handles.is_output_file(self._held[binding]):
                del self._held[binding]

    def _failing_frame(self, error: BaseException | None) -> tuple[str | None, dict[str, Any]]:
        """The innermost frame of the user's own code, unless that is a cell's top level."""
        own = [self._namespace, *map(vars, self._belongings.own().values())]
        for frame, line in reversed(
            list(traceback.walk_tb(error.__traceback__ if error else None))
        ):
            if any(frame.f_globals is each for each in own):
                if frame.f_locals is frame.f_globals:
                    break
                variables = {
                    name: each for name, each in frame.f_locals.items() if name.isidentifier()
                }
                return f"{frame.f_code.co_name}(), line {line}", variables
        return None, {}


def _described(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}"
