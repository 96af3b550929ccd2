"""Airflow's power, inside Jupyter, with nothing to set up."""


def load_ipython_extension(shell: object) -> None:
    from nbflow.ipython.extension import load

    load(shell)
