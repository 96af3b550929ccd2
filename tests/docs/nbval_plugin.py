"""Has nbval compare each view's text. Its picture depends on whether Graphviz is installed."""


def pytest_collectstart(collector):
    if hasattr(collector, "skip_compare"):
        collector.skip_compare += ("text/html", "image/svg+xml")
