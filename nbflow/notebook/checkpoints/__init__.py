"""A kernel's state after setup and each task, saved so that another kernel can go on from it."""
