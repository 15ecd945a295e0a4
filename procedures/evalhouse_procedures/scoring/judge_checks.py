"""What is checked before a job calls its judges: that a cap can be kept, and that each model answers."""

from collections.abc import Mapping

from snowflake.snowpark import functions as F

from evalhouse_core.errors import InvalidArgumentError
from evalhouse_core.scoring_options import ScoringOptions
from evalhouse_procedures.scoring import cortex
from evalhouse_procedures.scoring.usage import Price, load_prices, sum_usage
from evalhouse_procedures.storage.runs import StoredRun
from evalhouse_procedures.storage.store import Store, new_id
from evalhouse_udfs.metrics.definitions import Judge
from evalhouse_udfs.metrics.prompts import request_digest


def load_prices_for_cap(store: Store, judges: dict[str, Judge], options: ScoringOptions) -> dict[str, Price]:
    """Each judge metric's price, if the job has `max_credits`. A model with no price is then refused."""
    if options.max_credits is None or not judges:
        return {}
    table = load_prices(store)
    for judge in judges.values():
        if str(judge.model).lower() not in table:
            raise InvalidArgumentError(
                f"max_credits cannot be kept, since the model {judge.model!r} has no price. "
                f"Add its row to {store.name('JUDGE_PRICES')}."
            )
    return {name: table[str(judge.model).lower()] for name, judge in judges.items()}


def name_request(options: ScoringOptions, default: str | None = None) -> ScoringOptions:
    """The options with a `request_id`, by which a job knows its trial calls as its own."""
    return options.model_copy(update={"request_id": options.request_id or default or new_id()})


def probe_models(
    store: Store,
    judges: Mapping[str, Judge],
    options: ScoringOptions,
    prices: Mapping[str, Price],
    run: StoredRun,
) -> None:
    """Make a trial call for each kind of request, at the cost of `run`.

    None is made if two tries of each could take more than half of what `max_credits` leaves.
    """
    kinds = {request_digest(judge): name for name, judge in sorted(judges.items(), reverse=True)}
    tried = {name: judges[name] for name in sorted(kinds.values())}
    request_id = options.request_id or new_id()
    if tried and options.max_credits is not None:
        spent = sum(usage.charged for usage in sum_usage(store, F.col("REQUEST_ID") == request_id))
        most = 2 * sum(prices[name].of(*cortex.bound_probe_tokens(judge)) for name, judge in tried.items())
        if most > (options.max_credits - spent) / 2:
            return
    payer = {"RUN_ID": run.run_id, "REQUEST_ID": request_id}
    for model in sorted({str(judge.model) for judge in tried.values()}):
        cortex.probe(store, {name: judge for name, judge in tried.items() if judge.model == model}, payer)
