"""Many files, loaded by few processes."""

import os
from ast import literal_eval

import pytest

from nbflow.scheduler.foreground import Foreground
from tests.support.commands import write

PLAIN = """
import json, os
from nbflow import DAG

seen = [os.environ.get("TRACE"), json.dumps(1), os.path.isdir("dags"), os.getpid()]
dag = DAG("{name}", description=repr(seen))
"""
TRACES = {
    "a patch": "import json\njson.dumps = lambda value: 'patched'",
    "a variable": "import os\nos.environ.update(TRACE='left')",
    "another folder": "import os\nos.chdir('dags')",
    "a helper's patch": "import patches",
    "a crash": "import os\nos._exit(3)",
}


@pytest.mark.parametrize("trace", TRACES.values(), ids=list(TRACES))
def test_plain_files_share_a_process_but_see_no_trace_of_another_file(project, trace):
    write(project.root / "patches.py", TRACES["a patch"])
    count = 8 * os.cpu_count()
    paths = []
    for number in range(count):
        paths.append(write(project.dags / f"p{number}.py", PLAIN.format(name=f"p{number}")))
        if number % 4 == 0:
            paths.append(write(project.dags / f"t{number}.py", f"import nbflow\n{trace}"))
    with Foreground(project) as foreground:
        loaded = foreground.load(paths)
    seen = [literal_eval(spec.description) for file in loaded for spec in file.dags]
    assert [each[:3] for each in seen] == [[None, "1", True]] * count
    assert len({each[3] for each in seen}) < count
