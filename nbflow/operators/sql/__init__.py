"""SQL databases: a hook for each, and the operators, checks and sensor that work on any of them."""
