"""COMPARE_CONFIGS: did the two runs use the same definition of each metric?"""

from typing import Any

from snowflake.snowpark import Session

from evalhouse_core.verdicts import ConfigMatch
from evalhouse_procedures.comparison.pairing import find_sides, load_metric_pairs, parse_options
from evalhouse_procedures.storage.store import Store


def compare_configs(
    session: Session, app_name: str, baseline: str, candidate: str, options: Any, home: str
) -> dict[str, Any]:
    """Return an entry for each stored metric definition that either run used, keyed by `name@version@scope`.

    Each has the `metric`, both runs' identities, and `match`, which is false only when both runs used stored
    definitions and these differ. `param_diff` then gives each differing parameter as [baseline's, candidate's].
    """
    sides = find_sides(Store(session, home), app_name, baseline, candidate, parse_options(options))
    entries: dict[str, Any] = {}
    for metric in load_metric_pairs(sides).values():
        a, b = metric.identities
        match = a is None or b is None or metric.match is not ConfigMatch.DIFFERENT
        differences = None if match else {name: list(values) for name, values in metric.differences.items()}
        entry = {"metric": metric.name, "match": match, "identity_a": a, "identity_b": b, "param_diff": differences}
        entries |= dict.fromkeys(filter(None, (a, b)), entry)
    return entries
