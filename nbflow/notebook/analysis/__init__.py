"""What a notebook's code does with names, found without running it."""
