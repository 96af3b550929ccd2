"""Pods, through the official client: for `KubernetesPodOperator`, and for the executor."""
