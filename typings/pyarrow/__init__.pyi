from collections.abc import Mapping
from typing import Any

class Table:
    column_names: list[str]
    def __getitem__(self, name: str) -> Any: ...

def table(data: Mapping[str, Any]) -> Table: ...
