from tests.support.invoking import cli  # noqa: F401
