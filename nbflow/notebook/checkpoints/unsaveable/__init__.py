"""Values that live only in their kernel: how to undo a use of them, and how to make them again."""
