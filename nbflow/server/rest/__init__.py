"""Airflow's REST API v1, as functions over the client."""

from nbflow.server.rest import admin, clearing, dags, openapi, runs, tasks
from nbflow.server.rest.admin import health
from nbflow.server.rest.routing import PREFIX, ROUTES, Problem, find

__all__ = [
    "PREFIX",
    "ROUTES",
    "Problem",
    "admin",
    "clearing",
    "dags",
    "find",
    "health",
    "openapi",
    "runs",
    "tasks",
]
