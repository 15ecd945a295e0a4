import pytest

from evalhouse_core.phrases import format_count, format_figure, format_level, format_share_change


def test_a_count_agrees_with_its_noun():
    counts = [format_count(count, "case") for count in (0, 1, 1.0, 1200)]
    assert counts == ["0 cases", "1 case", "1 case", "1,200 cases"]


def test_zero_has_no_sign():
    assert [format_figure(value, "+") for value in (0.0, -0.0, 0.25, -1234.5)] == ["0", "0", "+0.250", "-1,234"]
    assert [format_share_change(share) for share in (0.0, -0.0001, 0.25)] == ["0.0%", "0.0%", "+25.0%"]


@pytest.mark.parametrize(
    ("confidence", "shown"),
    [(0.95, "95%"), (0.9875, "98.75%"), (1 - 0.05 / 3, "98.3%"), (1 - 0.05 / 60, "99.917%"), (0.999999, "99.9999%")],
)
def test_a_level_is_short_and_never_rounds_to_certainty(confidence, shown):
    assert format_level(confidence) == shown
