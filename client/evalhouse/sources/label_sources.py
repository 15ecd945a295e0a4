"""Read a DataFrame or a file of labels into the frames that the client uploads for ADD_LABELS."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import pandas as pd

from evalhouse.sources import RowSource, read_upload_frames
from evalhouse.sources.files import read_column_names
from evalhouse_core.errors import InvalidArgumentError
from evalhouse_core.label_columns import SPEC_KEYS, choose_label_columns, to_dataset_spec


def read_label_frames(source: RowSource, named: Mapping[str, str]) -> tuple[dict[str, str], Iterator[pd.DataFrame]]:
    """The column that holds each field, and the frames. `named` gives the columns that lack their field's name."""
    if isinstance(source, pd.DataFrame):
        available = [str(name) for name in source.columns]
    elif isinstance(source, str | Path):
        available = read_column_names(Path(source).expanduser(), {field: field for field in SPEC_KEYS} | dict(named))
    else:
        raise InvalidArgumentError(f"rows cannot be a {type(source).__name__}: give a pandas DataFrame or a path.")
    columns = choose_label_columns(available, named)
    return columns, read_upload_frames(source, to_dataset_spec(columns))
