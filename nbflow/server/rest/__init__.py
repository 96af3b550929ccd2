"""Airflow's REST API v1, as functions over the client. Importing a module adds its routes."""

from nbflow.server.rest import admin, clearing, dags, openapi, runs, status, tasks  # noqa: F401
from nbflow.server.rest.routing import PREFIX, ROUTES, Problem, find
from nbflow.server.rest.status import health

__all__ = ["PREFIX", "ROUTES", "Problem", "find", "health"]
