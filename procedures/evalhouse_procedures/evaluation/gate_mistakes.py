"""Refuse a gate that could never be decided, before the app or a judge is called for it."""

from collections.abc import Sequence

from snowflake.snowpark import Row

from evalhouse_core.compare_options import GateOptions
from evalhouse_core.dataset_spec import get_metadata_keys
from evalhouse_procedures.comparison.candidate_limits import check_limits
from evalhouse_procedures.comparison.gating import check_margin_size
from evalhouse_procedures.comparison.metric_pairs import MetricPair
from evalhouse_procedures.comparison.pairing import no_such_column_error
from evalhouse_procedures.storage.run_metrics import make_binding
from evalhouse_procedures.storage.runs import StoredRun
from evalhouse_udfs.metrics.definitions import NamedMetric


def refuse_gate_mistakes(runs: Sequence[StoredRun], metrics: Sequence[NamedMetric], asked: GateOptions | None) -> None:
    """Check what the metrics' definitions and the runs' specs can tell. The candidate is the first of the runs."""
    if asked is None:
        return
    gated = [
        MetricPair(it.name, None, Row(**make_binding(runs[0], it)), asked.metric_directions.get(it.name))
        for it in metrics
        if it.name in asked.gated_metrics
    ]
    for metric in gated:
        if metric.name in asked.all_margins and metric.name not in (asked.corrected_by or {}):
            check_margin_size(metric, None, asked)
    check_limits(gated, asked)

    # Otherwise the metadata may come from spans, or from the dataset that logs are matched with.
    mapped = [[] if run.config.expected_from else get_metadata_keys(run.config.dataset_spec) for run in runs]
    for argument, column in (("must_pass", asked.must_pass), ("cluster_by", asked.cluster_by)):
        if column and all(keys and column not in keys for keys in mapped):
            raise no_such_column_error(runs, argument, column)
