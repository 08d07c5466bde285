from tests.engines.conftest import engine, server  # noqa: F401
