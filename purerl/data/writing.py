"""Writing steps as a table."""

import csv
import io
from pathlib import Path
from typing import Any

import numpy as np

from purerl.core.records import Array
from purerl.system import files


def write_table(path: Path, table: dict[str, Array]) -> None:
    """Every cell is a number, and every name is fixed, so a spreadsheet finds no formula."""
    columns: dict[str, Array] = {}
    for name, values in table.items():
        if values.ndim == 1 or (name == "action" and values.shape[1] == 1):
            columns[name] = values.ravel()
        else:
            columns |= {f"{name}_{place}": column for place, column in enumerate(values.T)}
    with files.replacing(path) as file:
        if path.suffix.lower() == ".npz":
            arrays: dict[str, Any] = {name: columns.get(name, values) for name, values in table.items()}
            np.savez_compressed(file, **arrays)
        elif path.suffix.lower() == ".parquet":
            import pyarrow.parquet

            pyarrow.parquet.write_table(pyarrow.table(columns), file)
        else:
            file.write(",".join(columns).encode() + b"\n")
            for start in range(0, len(table["reward"]), 1000):
                cells = ((own[start : start + 1000] * 1).tolist() for own in columns.values())
                csv.writer(text := io.StringIO(), lineterminator="\n").writerows(zip(*cells, strict=True))
                file.write(text.getvalue().encode())
