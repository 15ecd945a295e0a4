"""Random pairs of runs. The gate does not pass a large loss wherever it is hidden, and passes equal runs."""

import json
import os

import numpy as np
import pandas as pd
import pytest

import evalhouse as eh
from tests.support.runs import log_run

pytestmark = pytest.mark.slow

PAIRS = int(os.environ.get("GATE_PAIRS", "24"))
METRICS = [f"m{number}" for number in range(6)]
MARGIN = 0.05
# The ways in which the candidate loses. The first few can differ from metric to metric.
IN_SCORES = ["wrong", "declined", "blunder in a gap", "later trials"]
IN_RECORDS = ["crashed", "missing", "relabelled", "new"]


def make_metric(name):
    """The output says how each metric scores it, and is worth nothing unless it was written for the expected answer."""

    def score(output, expected):
        answer = json.loads(output)
        if answer[name] is None:
            raise eh.NotApplicable("nothing to score")
        return answer[name] * (answer["for"] == expected)

    selectors = {"output": "output", "expected": "ground_truth"}
    return eh.Metric(
        score, name=name, selectors=selectors, min_score=0, max_score=1, higher_is_better=True, version="1"
    )


def make_cases(random):
    """Single questions, conversations that share their opening or their last turn, and one input under many ids."""
    kinds = random.choice(["single", "opening", "closing", "repeated"], random.integers(1, 5), replace=False)
    rows = []
    for unit in range(random.integers(200, 300)):
        kind = random.choice(["single", *kinds])
        turns = {"opening": ["Hi", f"q{unit}"], "closing": [f"q{unit}", "Yes"], "repeated": [f"common {unit % 40}"]}
        texts = turns.get(kind, [f"q{unit}"])
        chat = f"c{unit}" if len(texts) > 1 else None
        rows += [
            {"id": f"{unit}.{place}", "input": text, "chat": chat, "unit": unit} for place, text in enumerate(texts)
        ]
    cases = pd.DataFrame(rows).assign(truth="right")
    return cases.assign(**{name: random.choice([0.5, 1], len(cases), p=[0.2, 0.8]) for name in METRICS})


def play(cases, trials, random, gaps):
    """The records of some trials of each case, with a few random gaps."""
    records = pd.concat([cases.assign(trial=trial) for trial in range(trials)], ignore_index=True)
    records[METRICS] = records[METRICS].mask(random.random((len(records), len(METRICS))) < gaps)
    return records.assign(chat=records["chat"] + "/" + records["trial"].astype(str), error=None, written_for="right")


def store(house, name, records, *, with_ids, sample=1.0, **config):
    scores = (
        records[METRICS].astype(object).where(records[METRICS].notna(), None).assign(**{"for": records["written_for"]})
    )
    frame = records.assign(output=[json.dumps(row) for row in scores.to_dict("records")])
    spec = {"input": "input", "output": "output", "conversation_id": "chat", "error": "error"}
    spec |= {"input_id": "id"} if with_ids else {}
    spec |= {} if config else {"ground_truth_output": "truth"}
    run = log_run(house, name, frame, spec, **config)
    run.compute_metrics([make_metric(name) for name in METRICS], sample=sample)
    return run


def choose_victims(cases, random):
    """Cases that make up over four margins of the mean: at random, or those whose text is the most common."""
    candidates = cases[~cases["input"].str.startswith("common")]
    commonness = candidates.groupby("input")["id"].transform("size") * random.integers(2)
    order = np.lexsort((random.random(len(candidates)), -commonness))
    return set(candidates["id"].to_numpy()[order[: int(len(cases) * MARGIN * 4.5)]])


def hide_loss(a, b, victims, way, random):
    """Make the candidate lose all that the baseline scored on the victims."""
    hit_a, hit_b = a["id"].isin(victims), b["id"].isin(victims)
    for name in METRICS if way == "scores" else ():
        kind = random.choice(IN_SCORES)
        later = hit_b & (b["trial"] > 0) if kind == "later trials" and b["trial"].max() > 2 else hit_b
        b.loc[later, name] = np.nan if kind == "declined" else 0
        if kind == "blunder in a gap":
            a.loc[hit_a, name] = np.nan
    if way == "crashed":
        b.loc[hit_b, "error"] = "timeout"
    elif way == "relabelled":
        b.loc[hit_b, ["truth", "written_for"]] = "wrong"
    elif way == "new":
        b.loc[hit_b, METRICS] = 0
    return a[~hit_a] if way == "new" else a, b[~hit_b] if way == "missing" else b


def put_cases(house, name, records):
    """Make the dataset hold just these records' cases."""
    golden = house.dataset(name)
    cases = records[records["trial"] == 0]
    spec = {"input_id": "id", "input": "input", "conversation_id": "chat", "ground_truth_output": "truth"}
    golden.put(cases, spec)
    return golden


def test_a_loss_of_three_margins_passes_at_most_once_in_a_hundred(embedded):
    verdicts = []
    for seed in range(PAIRS):
        random = np.random.default_rng(seed)
        cases, gaps = make_cases(random), random.choice([0, 0.02])
        a, b = (play(cases, random.choice([1, 1, 4]), random, gaps) for _ in "ab")
        way = ["scores", IN_RECORDS[seed // 2 % 4]][seed % 2]
        a, b = hide_loss(a, b, choose_victims(cases, random), way, random)
        if random.random() < 0.5:  # Good new cases must not make up for the loss.
            extra = cases[cases["chat"].isna()].head(30)
            extra = extra.assign(id="new " + extra["id"], input="new " + extra["id"], **dict.fromkeys(METRICS, 1.0))
            b = pd.concat([b, play(extra, 1, random, 0)])
        settings = {"with_ids": random.random() < 0.5}
        if on_dataset := way != "missing" and random.random() < 0.4:
            settings = {"with_ids": True, "expected_from": f"golden {seed}"}
            retired = cases["id"][cases["chat"].isna()].head(10).to_list()
            put_cases(embedded, f"golden {seed}", a)
        baseline = store(embedded, f"a{seed}", a, **settings)
        if on_dataset:
            b = b[~b["id"].isin(retired)]
            put_cases(embedded, f"golden {seed}", b).remove(sorted(set(retired) & set(a["id"])))
        candidate = store(embedded, f"b{seed}", b, sample=random.choice([1, 1, 0.5]), **settings)
        result = baseline.compare(candidate).gate(dict.fromkeys(METRICS, MARGIN))
        verdicts += [(seed, way, check.verdict) for check in result.checks]
    passes = [found for found in verdicts if found[2] == "pass"]
    assert len(passes) <= len(verdicts) / 100, passes


def test_equal_runs_with_harmless_noise_pass_a_wide_margin(embedded):
    checks = []
    for seed in range(PAIRS // 2):
        random = np.random.default_rng([1, seed])
        cases, with_ids = make_cases(random), random.random() < 0.5
        a, b = (
            store(embedded, f"{name}{seed}", play(cases, random.choice([1, 3]), random, 0.03), with_ids=with_ids)
            for name in "ab"
        )
        checks += a.compare(b).gate(dict.fromkeys(METRICS, 0.1)).checks
    failures = [check.reason for check in checks if check.verdict != "pass"]
    assert len(failures) <= len(checks) / 20, failures
