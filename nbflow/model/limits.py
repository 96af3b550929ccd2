"""Stated limits, set above real use. Input past one is refused; a log is cut and says so."""

MEGABYTE = 1_000_000

NOTEBOOK_BYTES = 500 * MEGABYTE
TASKS_PER_DAG = 50_000
CONF_BYTES = 1 * MEGABYTE
NESTING = 64
LOG_BYTES = 1_000 * MEGABYTE
LINE_BYTES = 50 * MEGABYTE  # Of a command's last line, which is its result.
ERROR_CHARACTERS = 30_000  # Of an error's message, and of its traceback, as recorded.
BACKFILL_RUNS = 100_000
STREAM_CHARACTERS = 2 * MEGABYTE  # Of one unbroken run of printed text in an executed notebook.
NOTEBOOK_OUTPUT_BYTES = 200 * MEGABYTE
CONTAINER_CALL_BYTES = 700_000  # In base64 it must fit in a pod's spec, of which etcd takes 1.5 MB.
