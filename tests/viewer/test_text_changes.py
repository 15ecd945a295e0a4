"""The differences that the viewer and the report mark."""

from hypothesis import given
from hypothesis import strategies as st

from evalhouse.reports.text_changes import compare_lists, mark_changes, shorten_names

TEXTS = st.lists(st.sampled_from(["a", "b", "long" * 60, " ", "\n"])).map("".join)


@given(TEXTS, TEXTS, st.integers(10, 2000))
def test_the_pieces_make_up_each_text_and_no_more_is_shown_than_was_asked(a, b, most):
    for text, pieces in zip((a, b), mark_changes(a, b, most), strict=True):
        assert "".join(piece.text for piece in pieces) == text
        assert sum(len(piece.text) for piece in pieces if piece.kind != "skipped") <= most


def test_a_difference_far_into_a_long_text_stays_in_view():
    a, b = (f"{'same words ' * 2000}{word} the end" for word in ("old", "new"))
    assert [[it.text for it in side if it.kind == "changed"] for side in mark_changes(a, b)] == [["old"], ["new"]]


def test_tool_calls_that_differ_only_in_their_ids_are_equal():
    assert compare_lists('[{"name": "f", "id": "1"}]', '[{"name": "f", "id": "2"}]') is None
    assert compare_lists('["a", "b"]', '["b"]') == ([("a", True), ("b", False)], [("b", False)])


def test_short_names_differ_wherever_the_long_ones_do():
    names = [f"{start}-evaluation-of-the-support-assistant-{end}" for start in ("nightly", "weekly") for end in "12"]
    short = shorten_names([*names, "brief"])
    assert (len(set(short.values())), max(map(len, short.values())), short["brief"]) == (5, 20, "brief")
