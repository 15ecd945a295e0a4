"""An answer is judged in whole sentences and table rows."""

import pytest

from evalhouse_udfs.metrics.sentences import split_sentences
from tests.metrics.support import prompt
from tests.support.verdicts import item_count

TABLE = "Prices:\n\n| Plan | Price |\n|:--|--:|\n| Basic. Monthly | 3. |\n\n---\nAsk us."


@pytest.mark.parametrize(
    "sentences",
    [
        ["Steps: 1. Open the app.", "Tolk Inc. charges approx. 3 euros."],
        ["1. Open the app.", "2. Tap it.", "3. Wait."],
        ["It costs 5.", "The next costs 6.50."],
        ["See p. 4, e.g. Fig. 2.", "The U.S. Army came at 5 p.m. on Jan. 3."],
        ["- **It is free.**", "Visit www.example.com.", "Really?!"],
        ['He said "Go. Now."', "Then he left."],
        ["i like it.", "it is blue."],
        ["पाँच दिन।", "خمسة أيام؟", "نعم."],
        ["👍"],
        ["-"],
    ],
    ids=lambda sentences: sentences[0],
)
def test_sentences_stay_whole(sentences):
    assert split_sentences(" ".join(sentences)) == sentences


def test_sentences_end_in_any_script_but_not_at_a_title_or_a_number():
    text = "Dr. Lee paid 3.50. It rained!\n1. Go home\n東京です。大阪です。"
    assert split_sentences(text) == ["Dr. Lee paid 3.50.", "It rained!", "1. Go home", "東京です。", "大阪です。"]


def test_a_table_is_its_rows_and_layout_is_no_claim():
    assert split_sentences(TABLE) == ["Prices:", "| Plan | Price |", "| Basic. Monthly | 3. |", "Ask us."]
    assert split_sentences("Run:\n```sh\nls -a\n```") == ["Run:", "ls -a"]
    assert item_count(prompt("groundedness", sources=["s"], statement=TABLE)) == 4


def test_a_wrapped_line_goes_on_and_a_list_item_does_not():
    assert split_sentences("It takes five\nworking days\n- by van\n- by air") == [
        "It takes five working days",
        "- by van",
        "- by air",
    ]
