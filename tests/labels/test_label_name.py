"""`add_labels` says what it lacks."""

import pandas as pd
import pytest

import evalhouse as eh
from tests.support.runs import log_run

ROWS = pd.DataFrame({"input": ["q"], "score": [1]})


def test_a_missing_name_or_missing_rows_are_named(embedded):
    run = log_run(embedded, "r", {"input": ["q"], "output": ["a"]})
    for arguments in ([None], [None, ROWS], [ROWS]):
        with pytest.raises(eh.InvalidArgumentError, match="takes the labels' name first"):
            run.add_labels(*arguments)
    with pytest.raises(eh.InvalidArgumentError, match="either rows or table"):
        run.add_labels("human", None)
