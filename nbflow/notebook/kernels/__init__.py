"""Starting Jupyter kernels and running cells in them."""
