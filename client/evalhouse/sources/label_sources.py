"""Read a DataFrame or files of labels into the frames that the client uploads for ADD_LABELS."""

from collections.abc import Iterator, Mapping

import pandas as pd

from evalhouse.sources import RowSource, list_source_columns, open_source, read_upload_frames
from evalhouse_core.label_columns import SPEC_KEYS, choose_label_columns, to_dataset_spec


def read_label_frames(source: RowSource, named: Mapping[str, str]) -> tuple[dict[str, str], Iterator[pd.DataFrame]]:
    """The column that holds each field, and the frames. `named` gives the columns that lack their field's name."""
    available = list_source_columns(open_source(source), {field: field for field in SPEC_KEYS} | dict(named))
    columns = choose_label_columns(available, named)
    return columns, read_upload_frames(source, to_dataset_spec(columns))
