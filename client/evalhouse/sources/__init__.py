"""Read a DataFrame or a file into the frames that the client uploads for START_RUN."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path

import pandas as pd

from evalhouse.sources.cells import TEXT_ROLES, to_typed_column
from evalhouse.sources.files import Columns, read_file
from evalhouse.sources.pieces import count_piece_rows
from evalhouse_core.dataset_spec import UPLOAD_ROW_INDEX, Role, get_field, match_columns, upload_columns
from evalhouse_core.errors import InvalidArgumentError, InvalidDataError

RowSource = pd.DataFrame | str | os.PathLike[str]

_SAMPLE_ROWS = 100


def read_upload_frames(source: RowSource, spec: Mapping[str, str]) -> Iterator[pd.DataFrame]:
    """Yield the spec's columns in pieces, under the names that the warehouse expects, with each row's index."""
    if isinstance(source, pd.DataFrame):
        parts = _read_frame(source, spec)
    elif isinstance(source, str | os.PathLike):
        parts = read_file(Path(source).expanduser(), spec)
    else:
        raise InvalidArgumentError(f"input_df cannot be a {type(source).__name__}: give a pandas DataFrame or a path.")

    count = 0
    for part in parts:
        frame = pd.DataFrame({name: part[key] for key, name in upload_columns(spec).items()})
        if len(frame):
            yield frame.assign(**{UPLOAD_ROW_INDEX: range(count, count + len(frame))})
        count += len(frame)
    if not count:
        raise InvalidDataError("The source has no rows, or dataset_spec names none of its columns.")


def _read_frame(frame: pd.DataFrame, spec: Mapping[str, str]) -> Iterator[Columns]:
    """Convert texts a piece at a time. Any other column is converted whole, since all its cells decide its type."""
    names = [str(name) for name in frame.columns]
    texts, others = {}, {}
    for key, name in match_columns(spec, names, "The DataFrame").items():
        column, role = frame.iloc[:, names.index(name)], get_field(key).role
        if role in TEXT_ROLES:
            texts[key] = column
        else:
            others[key] = to_typed_column(column, role)
    sampled = [to_typed_column(column.iloc[:: len(frame) // _SAMPLE_ROWS + 1], Role.TEXT) for column in texts.values()]
    step = count_piece_rows(sum(column.nbytes / max(len(column), 1) for column in (*sampled, *others.values())))
    for start in range(0, len(frame), step):
        rows = slice(start, start + step)
        piece = {key: to_typed_column(column.iloc[rows], Role.TEXT) for key, column in texts.items()}
        yield piece | {key: column.iloc[rows].reset_index(drop=True) for key, column in others.items()}
