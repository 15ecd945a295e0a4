"""Runs with a judge's imported scores, and scripted labels for them."""

import pandas as pd

from tests.support.runs import log_run


def judged_run(house, name, judge, truth, outputs=None, **columns):
    """A run with the score `judge`. Each answer ends in the label that `label` will give it."""
    outputs = [name] * len(judge) if outputs is None else outputs
    rows = {
        "input": [f"q{number}" for number in range(len(judge))],
        "output": [f"{text} {score}" for text, score in zip(outputs, truth, strict=True)],
        "SCORE.judge": judge,
    }
    return log_run(house, name, pd.DataFrame(rows | columns))


def label(runs, sheet, name="human", **options):
    """Give each row of a sheet the label that its answer ends in."""
    scored = sheet.assign(score=[float(text.split()[-1]) for text in sheet["output"]])
    for run in runs:
        run.add_labels(name, scored, **options)
    return scored


def labels_by_input(run, name="human"):
    labels = run.get_labels(name).merge(run.get_records(), on="record_id")
    return labels.groupby("input")["score"].mean().to_dict()
