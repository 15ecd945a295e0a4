"""The team's own gate, as its last recorded verdict shows it. A comparison starts from its limits and its options."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from evalhouse.reports.findings import Row
from evalhouse.reports.headline import Headline
from evalhouse.viewer import address
from evalhouse.viewer.address import Value
from evalhouse.viewer.cached_reader import Reader
from evalhouse_core.compare_options import GateOptions
from evalhouse_core.verdicts import GateVerdict

_PLAIN_OPTIONS = ("must_pass", "match_on", "cluster_by", "max_lost", "confidence")


def _fetch_last_gate(reader: Reader, run: Row) -> dict[str, Any]:
    return dict(reader.call("GET_LAST_GATE", app_name=run["app_name"], run_name=run["run_name"]))


def adopt_last_gate(reader: Reader, candidate: Row) -> None:
    """If the address has no margins yet, fill in what the last recorded gate asked."""
    if address.get_all("margin") or not (recorded := _fetch_last_gate(reader, candidate)):
        return
    asked = GateOptions.model_validate(recorded["options"])
    scores = asked.pass_score
    if not isinstance(scores, dict):
        scores = {} if scores is None else dict.fromkeys(asked.gated_metrics, scores)
    limits: dict[str, Mapping[str, object]] = {
        "margin": dict.fromkeys(reader.metrics, "") | asked.written_margins,
        "floor": asked.floors,
        "pass_score": scores,
    }
    values: dict[str, Value] = {kind: [f"{name}={it}" for name, it in pairs.items()] for kind, pairs in limits.items()}
    changed = asked.model_dump(exclude_defaults=True)
    values |= {name: str(changed[name]) for name in _PLAIN_OPTIONS if name in changed}
    values |= {
        "ignore_new": "yes" if asked.new_cases == "ignore" else None,
        "trust_unknown": "yes" if asked.trust_unknown else None,
        "corrected": list(asked.corrected_by or {}),
        "labels": next(iter((asked.corrected_by or {}).values()), None),
        "higher": [name for name, is_higher in asked.metric_directions.items() if is_higher],
        "lower": [name for name, is_higher in asked.metric_directions.items() if not is_higher],
    }
    address.fill_in(**{name: value for name, value in values.items() if not address.get_all(name)})


def add_recorded_verdict(headline: Headline, reader: Reader, candidate: Row) -> Headline:
    """Add the verdict that was last recorded on a candidate. Other limits on the screen do not make it a pass."""
    recorded = _fetch_last_gate(reader, candidate)
    if recorded.get("run_id") != candidate["run_id"]:
        return headline
    said = (
        f"The gate that was recorded on {recorded['asked_at'][:16].replace('T', ' ')} UTC said {recorded['verdict']}."
    )
    if headline.tone != "safe" or recorded["verdict"] == GateVerdict.PASS:
        return replace(headline, notes=[*headline.notes, said])
    title = f"“{candidate['run_name']}” passes the gate as it is set here, but did not pass its recorded gate"
    return Headline("warning", title, [f"{said} {recorded['reason']}", *headline.reasons], headline.notes)
