"""Read a DataFrame or a file into the frames that the client uploads for START_RUN."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path

import pandas as pd

from evalhouse.sources.cells import to_typed_column
from evalhouse.sources.files import read_file
from evalhouse_core.dataset_spec import UPLOAD_ROW_INDEX, get_field, match_columns, upload_columns
from evalhouse_core.errors import InvalidArgumentError, InvalidDataError

RowSource = pd.DataFrame | str | os.PathLike[str]


def read_upload_frames(source: RowSource, spec: Mapping[str, str]) -> Iterator[pd.DataFrame]:
    """Yield the spec's columns in batches, under the names that the warehouse expects, with each row's index."""
    if isinstance(source, pd.DataFrame):
        names = [str(name) for name in source.columns]
        matched = match_columns(spec, names, "The DataFrame")
        parts = iter([{key: source.iloc[:, names.index(name)] for key, name in matched.items()}])
    elif isinstance(source, str | os.PathLike):
        parts = read_file(Path(source).expanduser(), spec)
    else:
        raise InvalidArgumentError(f"input_df cannot be a {type(source).__name__}: give a pandas DataFrame or a path.")

    count = 0
    for part in parts:
        columns = {name: to_typed_column(part[key], get_field(key).role) for key, name in upload_columns(spec).items()}
        frame = pd.DataFrame(columns)
        if len(frame):
            yield frame.assign(**{UPLOAD_ROW_INDEX: range(count, count + len(frame))})
        count += len(frame)
    if not count:
        raise InvalidDataError("The source has no rows, or dataset_spec names none of its columns.")
