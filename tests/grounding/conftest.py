from tests.builtin.conftest import home

__all__ = ["home"]
