"""The public `Dataset`, whose methods call the procedures."""

import numbers
from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd

from evalhouse.connection import Connection
from evalhouse.procedure_arguments import make_request_id
from evalhouse.procedure_results import parse_json_columns, show_warnings
from evalhouse.run_ref import RunRef
from evalhouse.sources import RowSource, read_upload_frames
from evalhouse_core.dataset_spec import validate_case_spec
from evalhouse_core.errors import InvalidArgumentError
from evalhouse_core.names import check_name
from evalhouse_core.record_fields import JSON_COLUMNS

Ids = str | int | Iterable[str | int]


class Dataset:
    """A named, versioned set of cases. Get one from `House.dataset`; its first `put` or `add_records` makes it."""

    def __init__(self, house: Connection, name: str) -> None:
        self.house = house
        self.name = check_name(name, "dataset_name")

    def __repr__(self) -> str:
        return f"Dataset({self.name!r})"

    def put(
        self, rows: RowSource | None = None, spec: Mapping[str, str] | None = None, *, table: str | None = None
    ) -> int:
        """Add cases or update them, and return the version. A put that changes nothing makes none.

        Args:
            rows: A DataFrame, or the path of a file that `Run.start` can read.
            spec: Which column holds what, as in a run's `dataset_spec`. Fields that it leaves out keep their values.
            table: A table or view to read instead of `rows`.
        """
        if (rows is None) == (table is None):
            raise InvalidArgumentError("Give put either rows or table.")
        checked = validate_case_spec(spec)
        if rows is None:
            return self._change("PUT_DATASET_CASES", source_table=table, dataset_spec=checked)
        with self.house.upload(read_upload_frames(rows, checked)) as uploaded:
            return self._change("PUT_DATASET_CASES", source_table=uploaded, dataset_spec=checked)

    def remove(self, ids: Ids) -> int:
        """Retire cases by their `case_id`, and return the version. Earlier versions keep them."""
        return self._change("REMOVE_DATASET_CASES", case_ids=_list_ids(ids))

    def add_records(self, run: RunRef, record_ids: Ids) -> int:
        """Make cases of a run's records, and return the version. A turn brings its whole conversation.

        A record's output never becomes the expected answer: `put` that afterwards.
        """
        names = {"app_name": run.pinned_app, "run_name": run.run_name}
        return self._change("ADD_DATASET_RECORDS", record_ids=_list_ids(record_ids), **names)

    def cases(self, version: int | None = None) -> pd.DataFrame:
        """The cases of a version, by default the newest."""
        return self._fetch("GET_DATASET_CASES", version=_check_version(version))

    def versions(self) -> pd.DataFrame:
        """Each version, with how many cases it has, added, changed and removed."""
        return self._fetch("GET_DATASET_VERSIONS")

    def diff(self, version_a: int, version_b: int | None = None) -> pd.DataFrame:
        """The cases that differ between two versions: their `change`, and each field with the endings _a and _b."""
        return self._fetch("DIFF_DATASET", version_a=_check_version(version_a), version_b=_check_version(version_b))

    def delete(self, purge: bool = False) -> None:
        """Delete the dataset and free its name. Its text stays in the tables unless `purge` is set."""
        show_warnings(
            self.house.call("DELETE_DATASET", dataset_name=self.name, purge=purge, request_id=make_request_id())
        )

    def _change(self, procedure: str, **arguments: object) -> int:
        return int(self.house.call(procedure, dataset_name=self.name, **arguments)["version"])

    def _fetch(self, procedure: str, **arguments: Any) -> pd.DataFrame:
        frame = self.house.frame(procedure, dataset_name=self.name, **arguments)
        nested = [name for name in frame.columns if name.upper().removesuffix("_A").removesuffix("_B") in JSON_COLUMNS]
        return parse_json_columns(frame, nested)


def _list_ids(ids: Ids) -> list[object]:
    listed = ids if isinstance(ids, Iterable) and not isinstance(ids, str) else [ids]
    return [int(it) if isinstance(it, numbers.Integral) else it for it in listed]


def _check_version(version: int | None) -> int | None:
    if not isinstance(version, numbers.Integral | None):
        raise InvalidArgumentError(f"A version cannot be {version!r}: give a whole number.")
    return None if version is None else int(version)
