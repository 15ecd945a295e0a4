"""What a comparison sends and fetches does not grow with the rows."""

import numpy as np
import pytest
import sqlglot

from evalhouse_deploy.embedded import observe
from evalhouse_procedures.comparison import items
from tests.comparison.support import diff_of, scored_run

pytestmark = pytest.mark.slow


def sent_by(house, action):
    with observe(house.session) as sent:
        action()
    return [statement for statement in sent if statement.procedure and not statement.is_describe]


def test_statements_and_fetched_rows_are_bounded(embedded):
    random, counts = np.random.default_rng(0), []
    for size in (20, 20_000):
        columns = {"METADATA.topic": np.arange(size) % 5, "METADATA.chat": np.arange(size) ** 2 // (size * 10)}
        a, b = (
            scored_run(embedded, name, random.lognormal(0, 9, size), columns=columns, app_name=str(size))
            for name in "ab"
        )
        diff = a.compare(b)
        compared = sent_by(embedded, lambda a=a, b=b: a.compare(b, cluster_by="chat"))
        assert sum(statement.rows_fetched for statement in compared) < 2000
        others = [
            lambda d=diff: d.slices("topic"),
            lambda d=diff: d.gate({"m": 1}),
            diff.export,
            lambda: embedded.leaderboard(),
        ]
        counts.append([len(compared), *(len(sent_by(embedded, action)) for action in others)])
    assert counts == [[5, 5, 5, 4, 7]] * 2


def test_sorted_results_are_sorted_by_their_outermost_query(embedded):
    """Snowflake keeps no order that a subquery asks for."""
    diff = diff_of(embedded, [0, 1], [1, 0])
    for action in (
        lambda: diff.items_df("m"),
        lambda: diff.items_df("m", sort="worst", limit=5, details=True),
        lambda: diff.items_df("m", sort="worst", limit=5000),
        lambda: diff.export(sort="m__delta_asc", regressions_only=True),
        lambda: embedded.leaderboard(),
    ):
        assert sqlglot.parse_one(sent_by(embedded, action)[-1].sql, dialect="snowflake").args.get("order")


def test_a_page_of_items_is_the_same_whether_or_not_it_is_found_first(embedded, monkeypatch):
    random = np.random.default_rng(0)
    diff = diff_of(embedded, random.random(30), random.random(30))
    page = {"only": "regressed", "sort": "worst", "limit": 4, "offset": 2, "details": True}
    whole = diff.items_df("m", **page)
    monkeypatch.setattr(items, "MOST_READ_WHOLE", 0)
    assert len(whole) == 4
    assert diff.items_df("m", **page).equals(whole)


def test_results_can_be_selected_from(embedded):
    diff_of(embedded, [0, 1], [1, 0], columns={"METADATA.topic": "law"})
    for call, rows in [
        ("COMPARE_RUNS('app', 'a', 'b', {'tolerance': 0.5})", 1),
        ("COMPARE_SLICES('app', 'a', 'b', 'topic')", 1),
        ("COMPARE_ITEMS('app', 'a', 'b', 'm')", 2),
        ("LEADERBOARD('app', NULL, 0.9, ['a'])", 1),
    ]:
        assert len(embedded.query(f"SELECT * FROM TABLE(EVALHOUSE.CORE.{call})")) == rows
