from typing import Any

from flydsl._mlir._provider import new_context as new_context

def __getattr__(name: str) -> Any: ...
