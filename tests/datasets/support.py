"""Shorthand for the tests of datasets."""

import pandas as pd

import evalhouse as eh

_KEYS = {
    "id": "INPUT_ID",
    "truth": "GROUND_TRUTH_OUTPUT",
    "chat": "CONVERSATION_ID",
    "calls": "GROUND_TRUTH_TOOL_CALLS",
}


def put(dataset, **columns):
    """Put columns that are named for their keys. `tag_x` is the metadata x."""
    spec = {_KEYS.get(name, name.replace("tag_", "METADATA.")): name for name in columns}
    return dataset.put(pd.DataFrame(columns), spec)


def sums(house, count, name="golden", **more):
    """A dataset whose case c<n> asks `<n>+1`."""
    dataset, numbers = house.dataset(name), range(count)
    put(
        dataset,
        id=[f"c{n}" for n in numbers],
        input=[f"{n}+1" for n in numbers],
        truth=[str(n + 1) for n in numbers],
        **more,
    )
    return dataset


def listed(frame, *columns):
    """Some columns' rows as tuples, with None for a missing value."""
    cells = frame[list(columns)].astype(object)
    return list(cells.where(cells.notna(), None).itertuples(index=False, name=None))


ASKED = []


def add(question):
    """An app that answers the cases of `sums`."""
    ASKED.append(question)
    return str(sum(map(int, question.split("+")))) if "+" in question else question


def dataset_run(house, name, app=add, metrics=("exact_match",), **config):
    """A started and scored run on the dataset 'golden'."""
    config = eh.RunConfig(run_name=name, dataset_name="golden", source_type="DATASET", **config)
    run = eh.App(app, app_name="app", connector=house).add_run(config)
    run.start()
    if metrics:
        run.compute_metrics(list(metrics))
    return run


def start(run):
    """Start a run of `add`, and return what the app was asked."""
    ASKED.clear()
    run.start()
    return sorted(ASKED)
