"""Running jobs on other machines, through Celery or Kubernetes."""
