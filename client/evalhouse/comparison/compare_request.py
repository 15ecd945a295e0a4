"""Two runs to compare, as the comparison procedures take them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import IO, Any

import pandas as pd

from evalhouse.connection import Connection
from evalhouse_core.compare_options import CompareOptions
from evalhouse_core.csv_export import write_csv
from evalhouse_core.errors import IncomparableRunsError
from evalhouse_udfs.spans.attribute_values import drop_none


@dataclass(frozen=True)
class CompareRequest:
    """A baseline and a candidate in one installation, and the options that they are compared with."""

    house: Connection
    app_name: str
    baseline: str
    candidate: str
    options: CompareOptions

    def to_arguments(self, **more_options: object) -> dict[str, Any]:
        """The named arguments that every comparison procedure takes. Options that are None keep their defaults."""
        options = drop_none(self.options.model_dump() | more_options)
        return {"app_name": self.app_name, "baseline": self.baseline, "candidate": self.candidate, "options": options}

    def export_csv(self, target: IO[bytes], filters: Mapping[str, object]) -> int:
        """Stream the paired rows to an open file, and return their count. `filters` are fields of `ExportFilters`."""
        batches = self.house.batches("DIFF_ROWS", lower_case=False, filters=drop_none(filters), **self.to_arguments())
        return write_csv(batches, target)

    def draw_for_review(self, labels: str, cases: int | None, margin: float | None) -> pd.DataFrame:
        """The rows of DRAW_FOR_REVIEW, with `cases_needed` among the frame's `attrs`."""
        sheet = self.house.frame("DRAW_FOR_REVIEW", labels=labels, cases=cases, margin=margin, **self.to_arguments())
        if sheet.empty:
            raise IncomparableRunsError("No case was answered in both runs with the same input and expected answer.")
        needed = sheet.pop("cases_needed").dropna()
        sheet.attrs["cases_needed"] = int(needed.iloc[0]) if len(needed) else None
        return sheet
