"""What DAG authors write with."""
