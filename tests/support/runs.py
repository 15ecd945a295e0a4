"""Shorthand for making runs."""

import pandas as pd

import evalhouse as eh

_KEYS = {
    "input": "RECORD_ROOT.INPUT",
    "output": "RECORD_ROOT.OUTPUT",
    "truth": "RECORD_ROOT.GROUND_TRUTH_OUTPUT",
    "contexts": "RETRIEVAL.RETRIEVED_CONTEXTS",
}


def add_run(house, name, spec, *, app_name="app", app_version="v1", **config):
    """A log run with no records yet."""
    config = {"dataset_name": "rows", "mode": "LOG_INGESTION"} | config
    app = eh.App(app_name=app_name, app_version=app_version, connector=house)
    return app.add_run(eh.RunConfig(run_name=name, dataset_spec=spec, **config))


def log_run(house, name, frame, spec=None, **config):
    """A log run of a DataFrame or a dict of columns. With no spec, each column's name is its key."""
    frame = pd.DataFrame(frame)
    run = add_run(house, name, spec or {_KEYS.get(column, column): column for column in frame}, **config)
    run.start(frame)
    return run
