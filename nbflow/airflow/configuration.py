"""`airflow.configuration.conf`: `airflow.cfg` and `AIRFLOW__*`, over the common defaults."""

import json
from typing import Any

from nbflow.authoring import bridge, scope
from nbflow.authoring.exceptions import AirflowConfigException
from nbflow.model.errors import InputError
from nbflow.system.airflow_options import Sections, all_options, convert, option_text

_REQUIRED: Any = object()


def _defaults() -> Sections:
    project, rules = bridge.project(), scope.current_rules()
    values: dict[str, dict[str, Any]] = {
        "core": {
            "dags_folder": project.dags,
            "plugins_folder": project.plugins,
            "executor": "LocalExecutor",
            "parallelism": project.settings.parallelism,
            "default_timezone": "utc",
            "max_active_runs_per_dag": 16,
            "max_active_tasks_per_dag": 16,
            "default_task_retries": 0,
            "load_examples": False,
            "unit_test_mode": False,
        },
        # No base_log_folder: clean-up DAGs delete what is in it, and nbflow's holds values too.
        "logging": {"logging_level": "INFO", "remote_logging": False},
        "operators": {
            "default_owner": "airflow",
            "default_queue": "default",
            "default_deferrable": False,
        },
        "scheduler": {"catchup_by_default": rules.default_catchup},
        "sensors": {"default_timeout": 604800},
        "webserver": {"base_url": "http://localhost:8080"},
    }
    return {name: {key: str(each) for key, each in keys.items()} for name, keys in values.items()}


class Configuration:
    def get(self, section: str, key: str, fallback: Any = _REQUIRED, **ignored: Any) -> Any:
        text = option_text(bridge.project().root, section, key)
        if text is None:
            text = _defaults().get(section.lower(), {}).get(key.lower(), fallback)
        if text is _REQUIRED:
            raise AirflowConfigException(
                f"The Airflow setting [{section}] {key} has no value. "
                f"Set it in airflow.cfg or in {f'AIRFLOW__{section}__{key}'.upper()}."
            )
        return text

    get_mandatory_value = get

    def getboolean(self, section: str, key: str, fallback: Any = _REQUIRED) -> Any:
        return self._typed(bool, section, key, fallback)

    def getint(self, section: str, key: str, fallback: Any = _REQUIRED) -> Any:
        return self._typed(int, section, key, fallback)

    def getfloat(self, section: str, key: str, fallback: Any = _REQUIRED) -> Any:
        return self._typed(float, section, key, fallback)

    def getlist(
        self, section: str, key: str, delimiter: str = ",", fallback: Any = _REQUIRED
    ) -> Any:
        text = self.get(section, key, fallback)
        return [each.strip() for each in text.split(delimiter)] if isinstance(text, str) else text

    def getjson(self, section: str, key: str, fallback: Any = None) -> Any:
        text = self.get(section, key, None)
        return json.loads(text) if text else fallback

    def has_option(self, section: str, option: str) -> bool:
        return self.get(section, option, None) is not None

    def has_section(self, section: str) -> bool:
        return section.lower() in self.as_dict()

    def getsection(self, section: str) -> dict[str, str] | None:
        return self.as_dict().get(section.lower())

    def as_dict(self, **ignored: Any) -> Sections:
        sections = _defaults()
        for name, options in all_options(bridge.project().root).items():
            sections.setdefault(name, {}).update(options)
        return sections

    def __getitem__(self, section: str) -> dict[str, str]:
        return self.as_dict()[section.lower()]

    def _typed(self, kind: Any, section: str, key: str, fallback: Any) -> Any:
        value = self.get(section, key, fallback)
        try:
            return convert(value, kind, section, key) if isinstance(value, str) else value
        except InputError as error:
            raise AirflowConfigException(str(error)) from None


conf = Configuration()
get, has_option = conf.get, conf.has_option
getboolean, getint, getfloat = conf.getboolean, conf.getint, conf.getfloat
