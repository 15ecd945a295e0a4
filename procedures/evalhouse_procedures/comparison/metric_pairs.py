"""What the two runs' stored definitions say about each metric: its direction, its range, and whether they agree."""

import json
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from snowflake.snowpark import Row

from evalhouse_core.verdicts import ConfigMatch
from evalhouse_procedures.storage.pair_results import PAIRWISE
from evalhouse_udfs.metrics.definitions import Judge, load_definition
from evalhouse_udfs.metrics.selectors import SelectorSpec


@dataclass(frozen=True)
class MetricPair:
    """A metric's rows of RUN_METRICS in the baseline and the candidate, at least one of which has it."""

    name: str
    a: Row | None
    b: Row | None
    direction_given: bool | None

    def _values(self, column: str) -> list[Any]:
        return [side[column] for side in (self.a, self.b) if side is not None and side[column] is not None]

    @property
    def shared(self) -> bool:
        return self.a is not None and self.b is not None

    @property
    def partition_type(self) -> str | None:
        """What the metric scores, or None if that differs between the runs."""
        first, *rest = set(self._values("PARTITION_TYPE"))
        return None if rest else str(first)

    @property
    def higher_is_better(self) -> bool:
        stored = self._values("HIGHER_IS_BETTER")
        return self.direction_given if self.direction_given is not None else bool(stored[0]) if stored else True

    @property
    def direction_assumed(self) -> bool:
        return self.direction_given is None and not self._values("HIGHER_IS_BETTER")

    @property
    def declared_range(self) -> tuple[float | None, float | None]:
        return min(self._values("MIN_SCORE"), default=None), max(self._values("MAX_SCORE"), default=None)

    @property
    def imported(self) -> bool:
        return set(self._values("KIND")) == {"imported"}

    @property
    def is_judge(self) -> bool:
        return "judge" in self._values("KIND")

    @property
    def is_pairwise(self) -> bool:
        """Whether a judge chose between the two runs' answers, so that neither has a score without the other."""
        return PAIRWISE in self._values("KIND")

    def describe_scale(self, margin: float | None = None) -> str | None:
        """How a judge's answers become scores, and what a margin is in its points. None if there is no one scale."""
        if set(self._values("KIND")) != {"judge"}:
            return None
        judges = map(Judge.model_validate_json, self._values("DEFINITION"))
        text, *others = {judge.describe_scale(margin) for judge in judges}
        return None if others else text

    @property
    def imported_judges(self) -> list[str]:
        """The model that judged imported scores, for each run that names one."""
        return self._values("JUDGE")

    @cached_property
    def selectors(self) -> list[SelectorSpec]:
        """What the metric reads of a record, in either run."""
        return [read for text in self._values("DEFINITION") for read in load_definition(text).selectors.values()]

    @property
    def differences(self) -> dict[str, tuple[Any, Any]]:
        """The parameters that differ, each with the baseline's value and the candidate's."""
        if not self.shared:
            return {}
        a, b = map(json.loads, self._values("DEFINITION"))
        if len(self.imported_judges) == 2:
            a["judge"], b["judge"] = self.imported_judges
        if len(servers := self._values("JUDGE_SERVER")) == 2:
            a["judge_server"], b["judge_server"] = servers
        return {key: (a.get(key), b.get(key)) for key in sorted({*a, *b} - {"identified"}) if a.get(key) != b.get(key)}

    @property
    def match(self) -> ConfigMatch:
        """Compare hashes if both are fully fingerprinted. Otherwise DIFFERENT if a parameter differs, else UNKNOWN."""
        one_judge = len(set(self.imported_judges)) < 2 and len(set(self._values("JUDGE_SERVER"))) < 2
        if self.shared and all(self._values("IDENTIFIED")) and one_judge:
            return ConfigMatch.SAME if len(set(self._values("VERSION"))) == 1 else ConfigMatch.DIFFERENT
        # An import may leave its direction or range unsaid; in any other definition, an absent parameter is a value.
        contradicted = any(None not in values or not self.imported for values in self.differences.values())
        return ConfigMatch.DIFFERENT if contradicted else ConfigMatch.UNKNOWN

    @property
    def identities(self) -> list[str | None]:
        """`name@version@scope` for each run, or None where no stored definition stands behind its scores."""
        return [
            f"{self.name}@{side['VERSION']}@{side['SCOPE']}" if side is not None and _has_identity(side) else None
            for side in (self.a, self.b)
        ]


def _has_identity(metric: Row) -> bool:
    declared = any(metric[column] is not None for column in ("HIGHER_IS_BETTER", "MIN_SCORE", "MAX_SCORE"))
    return bool(declared if metric["KIND"] == "imported" else metric["IDENTIFIED"])
