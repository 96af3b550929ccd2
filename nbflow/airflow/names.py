"""Every Airflow name that nbflow serves, and where it lives here."""

from nbflow.airflow.paths import borrowed, core, provider, standard
from nbflow.airflow.provider_names import SYSTEM_ROWS

_AUTHORING = (
    core(". models.dag sdk.definitions.dag", "authoring.dag", "DAG"),
    core("models.dag sdk.definitions.dag decorators", "authoring.decorators", "dag"),
    core("decorators sdk.definitions.decorators operators.python", "authoring.decorators", "task"),
    core(
        "decorators decorators.task_group sdk.definitions.decorators"
        " sdk.definitions.decorators.task_group",
        "authoring.decorators",
        "task_group",
    ),
    core(
        "decorators.setup_teardown sdk.definitions.decorators.setup_teardown",
        "authoring.decorators",
        "setup teardown setup_task=setup teardown_task=teardown",
    ),
    core(
        "models.baseoperator operators sdk.bases.operator sdk.definitions.baseoperator",
        "authoring.operator",
        "BaseOperator",
    ),
    core(
        "models.abstractoperator models.operator sdk.types",
        "authoring.operator",
        "AbstractOperator=BaseOperator Operator=BaseOperator",
    ),
    core("models.taskmixin", "authoring.links", "DependencyMixin=Linkable TaskMixin=Linkable"),
    core(
        "models.baseoperator utils.helpers sdk.bases.operator",
        "authoring.links",
        "chain chain_linear cross_downstream",
    ),
    core("utils.edgemodifier sdk.definitions.edges", "authoring.links", "Label EdgeModifier"),
    core(
        "utils.task_group sdk.definitions.taskgroup",
        "authoring.groups",
        "TaskGroup MappedTaskGroup",
    ),
    core(
        "models.mappedoperator sdk.definitions.mappedoperator",
        "authoring.mapping",
        "MappedOperator OperatorPartial",
    ),
    core(
        ". models.xcom_arg sdk.definitions.xcom_arg", "authoring.xcom_arg", "XComArg PlainXComArg"
    ),
    core("models.param sdk.definitions.param", "authoring.params", "Param ParamsDict DagParam"),
    core("utils.types sdk.definitions._internal.types", "authoring.params", "NOTSET ArgNotSet"),
    core(
        "sdk.definitions.retry_policy",
        "authoring.retry_policies",
        "RetryPolicy ExceptionRetryPolicy RetryRule RetryAction RetryDecision",
    ),
    core("models.variable sdk.definitions.variable", "authoring.variable", "Variable"),
    core("models.xcom sdk.bases.xcom", "authoring.xcoms", "BaseXCom"),
    core("models.xcom utils.xcom", "model.spec", "XCOM_RETURN_KEY=RETURN_KEY"),
    core("utils.template sdk.definitions.template", "authoring.templates", "literal"),
    core("macros sdk.execution_time.macros", "authoring.macros"),
    core("utils.context sdk.definitions.context", "authoring.context", "Context"),
    core("sdk.definitions.context", "authoring.context", "get_current_context"),
    core("models.taskinstance sdk.types", "authoring.instances", "TaskInstance"),
    core("models.taskinstance models.taskinstancekey", "authoring.instances", "TaskInstanceKey"),
    core("models.dagrun sdk.types", "authoring.dag_run", "DagRun DagRunProtocol=DagRun"),
    core(
        "sdk.types sdk.execution_time.task_runner",
        "authoring.instances",
        "RuntimeTaskInstance=TaskInstance RuntimeTaskInstanceProtocol=TaskInstance",
    ),
    core("exceptions sdk.exceptions providers.standard.exceptions", "authoring.exceptions"),
    core(".", "authoring.exceptions", "AirflowException"),
    core(
        "sensors.base sensors.base_sensor_operator operators.sensors sdk.bases.sensor",
        "authoring.sensors",
        "BaseSensorOperator PokeReturnValue poke_mode_only",
    ),
    core(
        "triggers.base sdk.bases.trigger",
        "authoring.triggers",
        "BaseTrigger TriggerEvent TaskSuccessEvent TaskFailedEvent TaskSkippedEvent"
        " StartTriggerArgs BaseEventTrigger=BaseTrigger",
    ),
    core("models.connection sdk.definitions.connection", "authoring.connection", "Connection"),
    core("hooks.base hooks.base_hook sdk.bases.hook", "authoring.hooks", "BaseHook"),
    core(
        "notifications.basenotifier sdk.bases.notifier providers.common.compat.notifier",
        "authoring.hooks",
        "BaseNotifier",
    ),
)

_SCHEDULING = (
    core(". datasets", "authoring.assets", "Dataset Asset"),
    core(
        "datasets",
        "authoring.assets",
        "DatasetAlias=AssetAlias DatasetAll=AssetAll DatasetAny=AssetAny",
    ),
    core(
        "sdk.definitions.asset providers.common.compat.assets",
        "authoring.assets",
        "Asset Dataset AssetAlias AssetAll AssetAny",
    ),
    core("sdk.definitions.asset.decorators", "authoring.asset_dags", "asset"),
    core("datasets.metadata sdk.definitions.asset.metadata", "authoring.assets", "Metadata"),
    core(
        "timetables.base sdk.bases.timetable",
        "authoring.timetables",
        "Timetable DagRunInfo DataInterval TimeRestriction",
    ),
    *(
        core(
            f"timetables.{module} sdk.definitions.timetables.{module}",
            "authoring.timetables",
            names,
        )
        for module, names in {
            "interval": "CronDataIntervalTimetable DeltaDataIntervalTimetable",
            "trigger": "CronTriggerTimetable DeltaTriggerTimetable MultipleCronTriggerTimetable",
            "simple": "NullTimetable OnceTimetable ContinuousTimetable AssetTriggeredTimetable"
            " DatasetTriggeredTimetable=AssetTriggeredTimetable",
            "events": "EventsTimetable",
            "assets": "AssetOrTimeSchedule",
            "datasets": "DatasetOrTimeSchedule=AssetOrTimeSchedule",
        }.items()
    ),
)

_OPERATORS = (
    standard("operators.bash", "operators.bash", "BashOperator"),
    standard(
        "operators.python",
        "operators.python",
        "PythonOperator BranchPythonOperator ShortCircuitOperator",
    ),
    standard(
        "operators.python",
        "operators.virtualenv",
        "PythonVirtualenvOperator BranchPythonVirtualenvOperator ExternalPythonOperator"
        " BranchExternalPythonOperator is_venv_installed",
    ),
    standard("operators.python", "authoring.context", "get_current_context"),
    standard(
        "operators.empty",
        "operators.empty",
        "EmptyOperator DummyOperator=EmptyOperator",
        old="dummy dummy_operator",
    ),
    standard("operators.branch", "operators.branch", "BaseBranchOperator BranchMixIn"),
    core("sdk.bases.branch", "operators.branch", "BaseBranchOperator BranchMixIn"),
    core(
        "models.skipmixin sdk.bases.skipmixin providers.standard.utils.skipmixin",
        "operators.branch",
        "SkipMixin",
    ),
    standard("operators.datetime", "operators.dates", "BranchDateTimeOperator"),
    standard("operators.weekday", "operators.dates", "BranchDayOfWeekOperator"),
    standard("operators.latest_only", "operators.latest_only", "LatestOnlyOperator"),
    standard(
        "operators.trigger_dagrun",
        "operators.other_dags",
        "TriggerDagRunOperator DagRunOrder",
        old="dagrun_operator",
    ),
    standard(
        "operators.subdag", "operators.other_dags", "SubDagOperator SkippedStatePropagationOptions"
    ),
    standard("sensors.bash", "operators.bash", "BashSensor"),
    standard("sensors.python", "operators.python", "PythonSensor"),
    standard("sensors.filesystem", "operators.filesystem", "FileSensor", old="file_sensor"),
    standard("sensors.date_time", "operators.clock", "DateTimeSensor DateTimeSensorAsync"),
    standard("sensors.time", "operators.clock", "TimeSensor TimeSensorAsync"),
    standard(
        "sensors.time_delta",
        "operators.clock",
        "TimeDeltaSensor TimeDeltaSensorAsync WaitSensor",
    ),
    standard("sensors.weekday", "operators.dates", "DayOfWeekSensor"),
    standard(
        "sensors.external_task", "operators.external_task", "ExternalTaskSensor ExternalTaskMarker"
    ),
    standard("triggers.temporal", "authoring.triggers", "DateTimeTrigger TimeDeltaTrigger"),
    standard("triggers.file", "operators.filesystem", "FileTrigger"),
    standard("triggers.external_task", "operators.other_dags", "DagStateTrigger"),
    standard("hooks.filesystem", "operators.filesystem", "FSHook", old="fs_hook"),
    standard("hooks.subprocess", "operators.shell", "SubprocessHook SubprocessResult"),
    standard("utils.weekday", "operators.dates", "WeekDay"),
)

_UTILITIES = (
    core("utils.trigger_rule task.trigger_rule sdk", "model.states", "TriggerRule"),
    core(
        "utils.state sdk.state", "model.states", "TaskInstanceState=TaskState DagRunState=RunState"
    ),
    core("utils.types", "model.states", "DagRunType=RunType"),
    core("utils.state", "airflow.utilities", "State"),
    core("utils.weight_rule task.weight_rule sdk", "airflow.utilities", "WeightRule"),
    core("utils.decorators", "airflow.utilities", "apply_defaults"),
    core("utils.log.logging_mixin", "airflow.utilities", "LoggingMixin"),
    core("utils.log.secrets_masker sdk.log", "airflow.utilities", "mask_secret"),
    core("utils.module_loading sdk.module_loading", "airflow.utilities", "import_string"),
    core("utils.helpers", "airflow.utilities", "chunks exactly_one merge_dicts"),
    core("utils.timeout sdk.execution_time.timeout", "airflow.utilities", "timeout"),
    core("stats", "airflow.utilities", "Stats"),
    core("utils.context sdk.definitions.context", "airflow.utilities", "context_merge"),
    core(
        "utils.operator_helpers sdk.execution_time.context",
        "airflow.utilities",
        "context_to_airflow_vars make_kwargs_callable",
    ),
    core(
        "utils.operator_helpers sdk.bases.decorator",
        "authoring.context",
        "determine_kwargs=asked_for",
    ),
    borrowed("utils.file", "tempfile", "TemporaryDirectory"),
    borrowed("utils.net", "socket", "get_hostname=getfqdn getfqdn"),
    borrowed("utils.yaml", "yaml", "safe_load dump YAMLError"),
    borrowed("compat.functools", "functools", "cache cached_property"),
    borrowed("typing_compat", "typing", "Literal ParamSpec Protocol Self TypedDict TypeGuard"),
    core("lineage.entities", "airflow.lineage", "File Table Column Tag User"),
    core(
        "api.common.trigger_dag api.common.experimental.trigger_dag", "airflow.api", "trigger_dag"
    ),
    core("api.client.local_client", "airflow.api", "Client"),
    core(
        "utils.dag_parsing_context sdk.definitions.context",
        "airflow.utilities",
        "get_parsing_context",
    ),
    core("utils.dag_cycle_tester", "airflow.utilities", "check_cycle test_cycle=check_cycle"),
    core(
        "models.baseoperator models.baseoperatorlink sdk.bases.operatorlink",
        "airflow.utilities",
        "BaseOperatorLink",
    ),
    core("utils.dates", "airflow.timezone", "days_ago parse_execution_date=parse"),
    core("utils.timezone sdk.timezone", "airflow.timezone"),
    core(". configuration sdk.configuration", "airflow.configuration", "conf"),
    core("configuration", "airflow.configuration", "get getboolean getint getfloat has_option"),
    core("configuration", "airflow.settings", "AIRFLOW_HOME"),
    core("settings", "airflow.settings"),
    core(". version sdk", "airflow.settings", "__version__=VERSION"),
    core("version", "airflow.settings", "version=VERSION"),
    core("plugins_manager sdk.plugins_manager", "airflow.plugins", "AirflowPlugin"),
    core("models.dagbag dag_processing.dagbag", "client.dag_bag", "DagBag"),
)

_PROVIDERS = (
    provider("papermill", "operators.papermill", "operators.papermill", "PapermillOperator"),
)

ROWS = (*_AUTHORING, *_SCHEDULING, *_OPERATORS, *_UTILITIES, *_PROVIDERS, *SYSTEM_ROWS)

# Airflow's modules import these for their own use, and editors then offer them from there.
INCIDENTAL = (
    core("", "authoring.exceptions", "AirflowException AirflowSkipException AirflowFailException"),
    core("", "authoring.operator", "BaseOperator"),
    core("", "authoring.sensors", "BaseSensorOperator"),
    core("", "authoring.hooks", "BaseHook"),
    core("", "authoring.connection", "Connection"),
    core("", "authoring.context", "Context"),
    core("", "authoring.dag", "DAG"),
    core("", "authoring.dag_run", "DagRun"),
    core("", "authoring.instances", "TaskInstance"),
    core("", "authoring.params", "NOTSET Param"),
    core("", "authoring.variable", "Variable"),
    core("", "model.spec", "XCOM_RETURN_KEY=RETURN_KEY"),
    core("", "model.states", "TriggerRule DagRunState=RunState TaskInstanceState=TaskState"),
    core("", "airflow.utilities", "State LoggingMixin apply_defaults"),
    core("", "airflow.configuration", "conf"),
    borrowed("", "datetime", "datetime timedelta"),
)

# Modules that serve whatever these others do.
MIRRORS = {
    "airflow.providers.common.compat.sdk": ("airflow.sdk", "airflow.exceptions"),
    "airflow.providers.common.compat.standard.triggers": ("airflow.triggers",),
    "airflow.operators.sensors": ("airflow.sensors",),
    "airflow.sdk": ("airflow.sdk.execution_time",),
}
