"""Serves Airflow's import paths from nbflow's own classes."""
