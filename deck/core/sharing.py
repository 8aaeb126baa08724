"""One object for a value that neighbouring records repeat, since thousands of them are held."""

from functools import lru_cache
from typing import Any


@lru_cache(maxsize=64, typed=True)
def shared(value: Any) -> Any:
    return value
