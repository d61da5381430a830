class _Values:
    def add(self, *, tag: str, simple_value: float) -> object: ...

class _Summary:
    value: _Values

class Event:
    summary: _Summary
    def __init__(self, *, wall_time: float, step: int = 0, file_version: str = "") -> None: ...
    def SerializeToString(self) -> bytes: ...
