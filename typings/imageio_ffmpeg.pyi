from collections.abc import Generator, Sequence

def write_frames(
    path: str, size: Sequence[int], *, fps: float, macro_block_size: int
) -> Generator[None, object]: ...
