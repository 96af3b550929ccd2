"""Lets tests that import `airflow` run under plain pytest, unless Airflow is installed."""

from nbflow.airflow import install

# On import, since a conftest.py may import airflow before any of pytest's hooks is called.
install(unless_installed=True)
