"""`nbflow webserver`: the views and the REST API, without Jupyter."""
