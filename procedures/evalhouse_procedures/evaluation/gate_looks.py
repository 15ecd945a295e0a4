"""A gate's verdict on a part of the cases, and whether judging more of them could make it pass."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

from evalhouse_core.compare_options import CompareOptions, GateOptions, ItemSelection
from evalhouse_core.compare_results import LEFT_OUT, CaseCounts, GateCheck
from evalhouse_core.statistics.looks import find_early_confidence
from evalhouse_core.verdicts import ConfigMatch, GateVerdict
from evalhouse_procedures.comparison.evidence import gather_evidence
from evalhouse_procedures.comparison.gating import decide_gate
from evalhouse_procedures.comparison.items import select_items
from evalhouse_procedures.comparison.pairing import PairedRuns, pair_sides
from evalhouse_procedures.comparison.sides import Sides
from evalhouse_procedures.evaluation.joint_scoring import ALL_CASES
from evalhouse_procedures.evaluation.metric_choice import list_gated
from evalhouse_procedures.storage.runs import StoredRun
from evalhouse_procedures.storage.store import Store

NOTHING_ASKED = "No margins or floors were given, so nothing was gated."
_WORST = ItemSelection(by="case", only="regressed", sort="worst", limit=3, details=True)
_METRICS_WITH_EXAMPLES = 3
_LONGEST_TEXT = 300
_LOST = ("n_crashed", "n_unscored", "n_missing_cases", "n_relabelled", "n_reworded")
_ALL = ("n_inputs", *LEFT_OUT)
_SHOWN = ("INPUT", "SCORE_A", "SCORE_B", "OUTPUT_A", "OUTPUT_B", "EXPLANATION_B", "RECORD_ID_B")


def list_checks(result: Mapping[str, Any]) -> list[dict[str, Any]]:
    """The checks of a gate's margins, floors and must-pass cases."""
    return [*result["checks"], *result["floors"], *result["must_pass"]]


@dataclass
class GateLooks:
    """One gate, to be asked as the judging goes on. The runs must have their metrics before the first look.

    Attributes:
        asked: None if nothing is to be gated.
        no_baseline: What to say of each margin if `baseline` is None.
    """

    store: Store
    baseline: StoredRun | None
    candidate: StoredRun
    asked: GateOptions | None
    no_baseline: str = ""

    @property
    def run_ids(self) -> list[str]:
        return [run.run_id for run in (self.baseline, self.candidate) if run]

    @cached_property
    def _runs(self) -> PairedRuns:
        """The paired runs. A busy one is not refused, since several candidates may be scoring one baseline."""
        assert self.asked is not None
        return pair_sides(Sides(self.store, self.baseline or self.candidate, self.candidate, self.asked))

    def _limit(self, ends: Mapping[str, str]) -> PairedRuns:
        return replace(self._runs, sample_ends={name: end for name, end in ends.items() if end != ALL_CASES})

    def look(self, ends: Mapping[str, str]) -> dict[str, Any]:
        """What CHECK_GATE would return if each judge had scored only the cases before its end."""
        asked, lacking = self.asked, []
        if asked and self.baseline is None and asked.all_margins:
            lacking = [self._build_unmade_check(asked, name) for name in sorted(asked.all_margins)]
            asked = asked.model_copy(update={"margins": {}, "relative_margins": {}})
        if asked and asked.gated_metrics:
            tests = len(ends.keys() & list_gated(asked)) + len(ends.keys() & asked.floors & asked.all_margins.keys())
            result = decide_gate(self._limit(ends), asked, find_early_confidence(asked.confidence, max(tests, 1)))
        else:
            names = {"baseline": self.baseline and self.baseline.run_name, "candidate": self.candidate.run_name}
            result = {"verdict": GateVerdict.INCONCLUSIVE.value, "reason": "" if asked else NOTHING_ASKED, **names}
            result |= {
                "confidence": (asked or CompareOptions()).confidence,
                "checks": [],
                "floors": [],
                "must_pass": [],
            }
        if lacking and result["verdict"] != GateVerdict.FAIL:
            others = "" if result["verdict"] == GateVerdict.PASS else result["reason"]
            result |= {"verdict": GateVerdict.INCONCLUSIVE.value, "reason": f"{self.no_baseline} {others}".strip()}
        return result | {"checks": lacking or result["checks"]}

    def _build_unmade_check(self, asked: GateOptions, name: str) -> dict[str, Any]:
        """The check of a margin that has no baseline to be held against."""
        counts = dict.fromkeys([*(it.name for it in fields(CaseCounts)), "n_inputs", "lost_coverage"], 0)
        margin = {"margin": asked.all_margins[name], "relative": name in asked.relative_margins}
        verdict = {"verdict": GateVerdict.INCONCLUSIVE.value, "reason": self.no_baseline}
        rest = {"higher_is_better": True, "config_match": ConfigMatch.UNKNOWN.value, "confidence": asked.confidence}
        return dict.fromkeys(it.name for it in fields(GateCheck)) | counts | {"metric": name} | margin | verdict | rest

    def has_lost_too_much(self, result: Mapping[str, Any], ends: Mapping[str, str]) -> bool:
        """Whether more than the allowance of all the cases crashed, failed, is missing or has changed."""
        assert self.asked is not None
        suspects = [
            check["metric"]
            for check in result["checks"]
            if check["verdict"] != GateVerdict.PASS
            and sum(check[it] for it in _LOST) > self.asked.max_lost * sum(check[it] for it in _ALL)
        ]
        evidence = gather_evidence(self._limit(ends), self._runs.get_named(suspects)) if suspects else []
        with_new = self.asked.new_cases == "count"
        return any(it.measure_loss(with_new=with_new, of_all=True)[0] > self.asked.max_lost for it in evidence)

    def fetch_regressions(self, result: Mapping[str, Any]) -> list[dict[str, Any]]:
        """The worst cases of the first few margins that did not pass, each with both answers."""
        hit = [it for it in result["checks"] if it["verdict"] == result["verdict"] and it["n_regressed_cases"]]
        return [
            {"metric": check["metric"]} | {name.lower(): _shorten(row[name]) for name in _SHOWN}
            for check in (hit[:_METRICS_WITH_EXAMPLES] if result["verdict"] != GateVerdict.PASS else [])
            for row in select_items(self._runs, check["metric"], _WORST).collect()
        ]


def _shorten(cell: object) -> object:
    return f"{cell[: _LONGEST_TEXT - 3]}..." if isinstance(cell, str) and len(cell) > _LONGEST_TEXT else cell
