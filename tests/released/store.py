"""The store that the released code wrote, and what that code answered."""

import json
import lzma
from functools import cache
from pathlib import Path

import pytest

from tests.released import readings

HERE = Path(__file__).parent
_NEWER_MODELS = ('["claude-opus-', '["gemini-', '["openai-gpt-5"', '["openai-gpt-5.', '["openai-gpt-5-nano"')


def unpack(folder):
    """Make `folder` a copy of the store, not upgraded yet."""
    folder.mkdir(exist_ok=True)
    (folder / "warehouse.duckdb").write_bytes(lzma.decompress((HERE / "warehouse.duckdb.xz").read_bytes()))
    return folder


@cache
def answers():
    return json.loads(lzma.decompress((HERE / "answers.json.xz").read_bytes()))


def assert_as_released(found, released, place=""):
    """Equal in all that was released. `found` may have more keys, and floats may differ by rounding."""
    if isinstance(released, dict) and isinstance(found, dict):
        assert released.keys() <= found.keys(), f"{place} lacks {released.keys() - found.keys()}"
        for key, value in released.items():
            assert_as_released(found[key], value, f"{place}[{key!r}]")
    elif isinstance(released, list) and isinstance(found, list):
        assert len(found) == len(released), f"{place} has {len(found)} items, not {len(released)}"
        for index, value in enumerate(released):
            assert_as_released(found[index], value, f"{place}[{index}]")
    else:
        same = found == released or (isinstance(released, float) and found == pytest.approx(released, rel=1e-9))
        assert same, f"{place} is {found!r}, not {released!r}"


def assert_comparison_as_released(house, pair):
    """Slices have other random draws than the release's, so their bounds may differ a little."""
    found, released = readings.read_comparison(house, *pair), answers()["comparisons"][pair[2]]
    for row, before in zip(found["slices"], released["slices"], strict=True):
        for name in ("ci_lower", "ci_upper", "min_detectable"):
            if before[name] is not None:
                assert row[name] == pytest.approx(before[name], abs=0.05 * (before["ci_upper"] - before["ci_lower"]))
                row[name] = before[name]
    assert_as_released(found, released)


def assert_overview_as_released(found):
    """The leaderboards may be in another order: the release ranked runs by their own means, not on shared cases."""

    def sort_boards(overview):
        boards = overview["leaderboards"].items()
        return overview | {
            "leaderboards": {
                app: sorted(rows, key=lambda row: (str(row["metric"]), row["run_name"])) for app, rows in boards
            }
        }

    assert_as_released(sort_boards(found), sort_boards(answers()["overview"]))


def assert_tables_whole(house):
    """Each released table has the rows that it had, in the columns that it had."""
    for name, table in answers()["tables"].items():
        rows = readings.table(house, name, table["columns"])
        if name == "MIGRATIONS":
            rows = [row for row in rows if row in table["rows"]]
        if name == "JUDGE_PRICES":
            rows = [row for row in rows if not row.startswith(_NEWER_MODELS)]
        if name != "WRITE_LOCK":
            assert_as_released(rows, table["rows"], name)
