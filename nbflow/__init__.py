"""Airflow's power, inside Jupyter, with nothing to set up."""
