"""Metrics of retrieval, as trec_eval defines them. With no `k`, every retrieved context counts."""

import math

from pydantic import PositiveInt

from evalhouse_udfs.metrics.tokenization import normalize_text


def precision_at_k(retrieved: list[str] | None, relevant: list[str], *, k: PositiveInt | None = None) -> float:
    """The share of the first k places that hold a relevant context."""
    ranks, _ = _hits(retrieved, relevant, k)
    return len(ranks) / (k or len(retrieved)) if retrieved else 0.0


def recall_at_k(retrieved: list[str] | None, relevant: list[str], *, k: PositiveInt | None = None) -> float:
    """The share of the relevant contexts that are in the first k places."""
    ranks, wanted = _hits(retrieved, relevant, k)
    return len(ranks) / wanted


def mrr(retrieved: list[str] | None, relevant: list[str], *, k: PositiveInt | None = None) -> float:
    """One over the rank of the first relevant context."""
    ranks, _ = _hits(retrieved, relevant, k)
    return 1 / ranks[0] if ranks else 0.0


def ndcg(retrieved: list[str] | None, relevant: list[str], *, k: PositiveInt | None = None) -> float:
    """The discounted gain of the ranking, over that of the best possible one."""
    ranks, wanted = _hits(retrieved, relevant, k)
    best = range(1, min(wanted, k or wanted) + 1)
    return sum(1 / math.log2(rank + 1) for rank in ranks) / sum(1 / math.log2(rank + 1) for rank in best)


def _hits(retrieved: list[str] | None, relevant: list[str], k: int | None) -> tuple[list[int], int]:
    """The ranks at which a relevant context first appears, and how many relevant ones there are."""
    unfound = {normalize_text(context) for context in relevant if context} - {""}
    wanted, ranks = len(unfound), []
    for rank, context in enumerate((retrieved or [])[:k], 1):
        if (text := normalize_text(context or "")) in unfound:
            unfound.remove(text)
            ranks.append(rank)
    return ranks, wanted
