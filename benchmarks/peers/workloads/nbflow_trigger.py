"""Triggers a DAG on the running scheduler, and writes when that was and when its run ended."""

import json
import os
import shutil
import sys
import time
from pathlib import Path

from nbflow import Client

dag_id, params = sys.argv[1], {"step": 2} if sys.argv[1] == "in" else {}
client = Client()
for _ in range(2):  # The first warms this client and the servers, as Airflow's are warmed.
    Path(os.environ["BENCH_STAMPS"]).unlink(missing_ok=True)
    triggered = time.time()
    run_id = client.runs.trigger(dag_id, params=params).run_id
    # The end is the run's own record, so polling can be too rare to slow it.
    while not (run := client.runs.find(dag_id, run_id)).ended_at:
        time.sleep(0.5)
    if run.state != "success":
        sys.exit(f"The run ended as {run.state}: {run.reason}")
if params:
    shutil.copy(client.runs.result(dag_id, run_id).notebook, "out.ipynb")
Path("times.json").write_text(json.dumps([triggered, run.ended_at.timestamp()]))
