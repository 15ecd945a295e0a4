"""Read another tool's scores as numbers, and work out the range and the direction of each."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

from evalhouse.importing.path_functions import evaluate_path
from evalhouse.importing.result_formats import ResultFormat, ScaleName
from evalhouse_core.record_fields import DETAIL_COLUMNS
from evalhouse_core.run_config import ScoreScale

_SCALES: dict[ScaleName, ScoreScale] = {
    "proportion": ScoreScale(higher_is_better=True, min_score=0, max_score=1),
    "error_rate": ScoreScale(higher_is_better=False, min_score=0, max_score=1),
    "bounded": ScoreScale(min_score=0, max_score=1),
    "cosine": ScoreScale(higher_is_better=True, min_score=-1, max_score=1),
}
_WORDS = {"yes": 1.0, "true": 1.0, "no": 0.0, "false": 0.0} | dict.fromkeys(("", "na", "n/a", "null", "none"), math.nan)
_ROUNDING = 1e-6  # A sum of weights, or a cosine, may pass 1 by this much.


@dataclass
class ScoreColumn:
    """What a run's rows have shown of one score."""

    scale: ScoreScale
    count: int = 0
    lowest: float = math.inf
    highest: float = -math.inf
    directions: set[bool] = field(default_factory=set)
    unread: Any = None  # A value that is no number.

    def add(self, value: float) -> float:
        """Note a score, and return it with any rounding error past the end of its range taken off."""
        for end in (self.scale.min_score, self.scale.max_score):
            if end is not None and abs(value - end) < _ROUNDING and not self._holds(value, value):
                value = end
        self.count, self.lowest, self.highest = self.count + 1, min(self.lowest, value), max(self.highest, value)
        return value

    def declare(self) -> ScoreScale:
        """The tool's range and direction for the score, less what the rows contradict."""
        shown = next(iter(self.directions)) if len(self.directions) == 1 else None
        direction = shown if self.directions else self.scale.higher_is_better
        scale = self.scale if self._holds(self.lowest, self.highest) else ScoreScale()
        return scale.model_copy(update={"higher_is_better": direction})

    def _holds(self, lowest: float, highest: float) -> bool:
        low, high = self.scale.min_score, self.scale.max_score
        return low is None or high is None or low <= lowest <= highest <= high


def read_scores(known: ResultFormat, row: dict[str, Any], columns: dict[str, ScoreColumn]) -> dict[str, float]:
    """A row's scores by name. `columns` learns of them."""
    found: dict[str, float] = {}
    directions = evaluate_path(known.directions, row) or {}
    for given, value in _flatten(evaluate_path(known.scores, row) or {}):
        if given.startswith(("_document", "_file")) or re.fullmatch(known.ignored, given):
            continue
        if (name := _name_score(given)) not in columns:
            scales = (_SCALES[scale] for pattern, scale in known.scales.items() if re.fullmatch(pattern, given))
            columns[name] = ScoreColumn(next(scales, ScoreScale()))
        column = columns[name]
        column.directions.update(directions.get(given, ()))
        if isinstance(value, str) and value in known.grades:
            column.scale, value = _SCALES["proportion"], known.grades[value]
        try:
            numbers = [number for item in _list_values(value) if not math.isnan(number := _to_float(item))]
        except (TypeError, ValueError, OverflowError):
            column.unread = value
        else:
            found |= {name: column.add(fmean(numbers))} if numbers else {}
    return found


def _flatten(scores: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    for name, value in scores.items():
        is_group = isinstance(value, dict) and not name.startswith("_")
        yield from ((f"{name}.{key}", item) for key, item in value.items()) if is_group else [(name, value)]


def _list_values(value: Any) -> list[Any]:
    return [item for item in (value if isinstance(value, list) else [value]) if item is not None]


def _to_float(value: Any) -> float:
    return float(_WORDS.get(value.strip().lower(), value) if isinstance(value, str) else value)


def _name_score(given: str) -> str:
    """The tool's name for a score, changed only where a metric or a flag such as --margin cannot have it."""
    name = re.sub("_{2,}", "_", " ".join(given.split())).replace("=", ":")
    return f"{name}_score" if name.upper() in DETAIL_COLUMNS else name
