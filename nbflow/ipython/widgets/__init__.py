"""Live views in a notebook's output, each over a still one that the saved notebook keeps."""

from nbflow.ipython.widgets.showing import bundle, following, show

__all__ = ["bundle", "following", "show"]
