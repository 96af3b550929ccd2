"""Airflow's power, inside Jupyter, with nothing to set up."""

# Each name is imported when it is first used, so that `import nbflow` costs nothing.
_NAMES = {
    "authoring.assets": "Asset AssetAlias AssetAll AssetAny Dataset Metadata",
    "authoring.connection": "Connection",
    "authoring.context": "Context context get_current_context",
    "authoring.dag": "DAG",
    "authoring.dag_run": "DagRun",
    "authoring.decorators": "dag setup task task_group teardown",
    "authoring.exceptions": "FailTask SkipTask TaskTimeout",
    "authoring.groups": "TaskGroup",
    "authoring.hooks": "BaseHook BaseNotifier",
    "authoring.instances": "TaskInstance",
    "authoring.links": "Label chain chain_linear cross_downstream",
    "authoring.operator": "BaseOperator",
    "authoring.params": "Param",
    "authoring.sensors": "BaseSensorOperator PokeReturnValue",
    "authoring.templates": "literal",
    "authoring.timetables": "AssetOrTimeSchedule CronDataIntervalTimetable CronTriggerTimetable"
    " DeltaDataIntervalTimetable DeltaTriggerTimetable EventsTimetable Timetable",
    "authoring.trigger_values": "trusted",
    "authoring.triggers": "BaseTrigger DateTimeTrigger TimeDeltaTrigger TriggerEvent",
    "authoring.variable": "Variable",
    "authoring.xcom_arg": "XComArg",
    "authoring.xcoms": "BaseXCom",
    "client": "Client",
    "model.errors": "NbflowError",
    "model.states": "TriggerRule",
    "operators.bash": "BashOperator BashSensor",
    "operators.branch": "BaseBranchOperator",
    "operators.clock": "DateTimeSensor TimeDeltaSensor TimeSensor WaitSensor",
    "operators.dates": "BranchDateTimeOperator BranchDayOfWeekOperator DayOfWeekSensor WeekDay",
    "operators.empty": "EmptyOperator",
    "operators.external_task": "ExternalTaskMarker ExternalTaskSensor",
    "operators.filesystem": "FileSensor",
    "operators.latest_only": "LatestOnlyOperator",
    "operators.other_dags": "TriggerDagRunOperator",
    "operators.virtualenv": "ExternalPythonOperator PythonVirtualenvOperator",
    "operators.notebook": "NotebookGroup",
    "operators.papermill": "PapermillOperator",
    "operators.python": "BranchPythonOperator PythonOperator PythonSensor ShortCircuitOperator",
    "version": "__version__",
}
_HOMES = {name: module for module, names in _NAMES.items() for name in names.split()}
__all__ = sorted(_HOMES.keys() - {"__version__"})


def __getattr__(name: str) -> object:
    from importlib import import_module

    if name == "operators":
        return import_module("nbflow.operators")
    if name not in _HOMES:
        raise AttributeError(f"module 'nbflow' has no attribute {name!r}")
    return getattr(import_module(f"nbflow.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*_HOMES, "operators"]


def load_ipython_extension(shell: object) -> None:
    from nbflow.ipython.extension import load

    load(shell)
