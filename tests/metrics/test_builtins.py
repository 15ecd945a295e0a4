"""The built-ins that are code, against independent implementations."""

import random

import pytest
import pytrec_eval
from hypothesis import given, settings
from hypothesis import strategies as st
from rouge_score.rouge_scorer import RougeScorer

import evalhouse as eh
from evalhouse_udfs.metrics.sentences import split_sentences
from tests.metrics.support import outcome, results
from tests.support.runs import log_run


def _text(rng, length):
    return " ".join(rng.choice(["the", "Cat", "sat,", "on", "a", "mat.", "42", "it's", "dog"]) for _ in range(length))


def test_token_f1_and_rouge_l_equal_googles_rouge():
    rng, scorer = random.Random(1), RougeScorer(["rouge1", "rougeL"])
    lengths = [(rng.randint(1, 40), rng.randint(1, 40)) for _ in range(60)] + [(9000, 40), (30, 5000)]
    for ours, theirs in lengths:
        output, expected = _text(rng, ours), _text(rng, theirs)
        scores = scorer.score(expected, output)
        assert outcome("token_f1", output=output, expected=expected).score == pytest.approx(scores["rouge1"].fmeasure)
        assert outcome("rouge_l", output=output, expected=expected).score == pytest.approx(scores["rougeL"].fmeasure)


def test_rouge_l_of_long_texts_finds_the_words_that_were_kept():
    expected = [f"w{n}" for n in range(10_000)]
    output = [word if n % 10 else "other" for n, word in enumerate(expected)]
    assert outcome("rouge_l", output=" ".join(output), expected=" ".join(expected)).score == pytest.approx(0.9)


@pytest.mark.parametrize("k", [1, 3, 10])
def test_retrieval_metrics_equal_trec_eval(k):
    rng, documents = random.Random(k), [f"doc {n}" for n in range(12)]
    measures = {"precision_at_k": f"P_{k}", "recall_at_k": f"recall_{k}", "ndcg": f"ndcg_cut_{k}"}
    for _ in range(25):
        retrieved, relevant = rng.sample(documents, rng.randint(1, 8)), rng.sample(documents, rng.randint(1, 5))
        evaluator = pytrec_eval.RelevanceEvaluator(
            {"q": dict.fromkeys(relevant, 1)}, {*measures.values(), "recip_rank", "ndcg", "set_P"}
        )
        expected = evaluator.evaluate({"q": {doc: -float(rank) for rank, doc in enumerate(retrieved)}})["q"]
        for name, measure in measures.items():
            found = outcome({"name": name, "parameters": {"k": k}}, retrieved=retrieved, relevant=relevant)
            assert found.score == pytest.approx(expected[measure])
        for name, measure in {"mrr": "recip_rank", "ndcg": "ndcg", "precision_at_k": "set_P"}.items():
            assert outcome(name, retrieved=retrieved, relevant=relevant).score == pytest.approx(expected[measure])


def test_a_context_retrieved_twice_counts_once_and_retrieving_nothing_is_a_miss():
    assert outcome("precision_at_k", retrieved=["a", "a"], relevant=["a"]).score == 0.5
    assert outcome("recall_at_k", retrieved=[], relevant=["a"]).score == 0
    assert outcome("recall_at_k", retrieved=["a"], relevant=[""]).status == "not_applicable"


@pytest.mark.parametrize(
    ("metric", "output", "expected", "score"),
    [
        ("exact_match", " PARIS. ", "paris", 1),
        ("exact_match", "cafe\u0301", "café", 1),
        ("exact_match", "STRASSE", "Straße", 1),
        ("exact_match", "-5", "5", 0),
        ("exact_match", "3.14", "314", 0),
        ("exact_match", "C++", "C", 0),
        ("exact_match", "", "A", 0),
        ("contains", "It is in  PARIS, France", "in paris", 1),
        ("contains", "東京にあります", "東京", 1),
        ("contains", "Lyon", "Paris", 0),
        ("token_f1", "東京は首都", "東京", 4 / 7),
        ("token_f1", "नमस्ते दुनिया", "नमस्ते भारत", 0.5),
        ("token_f1", "Привет, мир!", "мир привет", 1),
        ("token_f1", "👍", "👎", 0),
        ("rouge_l", "مرحبا بالعالم", "بالعالم مرحبا", 0.5),
        ("rouge_l", "", "Paris", 0),
    ],
)
def test_text_metrics_in_any_script(metric, output, expected, score):
    assert outcome(metric, output=output, expected=expected).score == pytest.approx(score)


@pytest.mark.parametrize(
    ("output", "score"), [('{"a": [1, null]}', 1), ("9" * 5000, 1), ("NaN", 0), ("{'a': 1}", 0), ("{} {}", 0), ("", 0)]
)
def test_json_valid(output, score):
    assert outcome("json_valid", output=output).score == score


def test_parameters_choose_the_pattern_and_the_text():
    assert outcome({"name": "regex_match", "parameters": {"pattern": r"§\d"}}, output="see §4").score == 1
    assert outcome({"name": "contains", "parameters": {"text": "sorry"}}, output="Sorry!").score == 1


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.text(), st.text())
def test_text_metrics_are_shares_and_sentences_lose_nothing(output, expected):
    assert "".join("".join(split_sentences(output)).split()) == "".join(output.split())
    for metric in ("token_f1", "rouge_l", "exact_match"):
        found = outcome(metric, output=output, expected=expected)
        assert found.status == "not_applicable" if not expected.strip() else 0 <= found.score <= 1
        assert not output.strip() or outcome(metric, output=output, expected=output).score == 1


def test_built_ins_score_a_run_and_a_crash_is_never_an_answer(house):
    rows = {
        "input": ["a", "b", "c", "d"],
        "output": ['Paris "x"\n', None, None, "Rome"],
        "truth": ['paris "x"', "Oslo", "Bern", None],
        "RECORD_ROOT.ERROR": [None, None, "boom", None],
        "RECORD_ROOT.LATENCY": [1.5, 2.0, 0.01, None],
        "COST.NUM_TOKENS": [10, 20, 1, None],
    }
    run = log_run(house, "r", rows)
    report = run.compute_metrics(["exact_match", "latency", "tokens"])
    skipped = ("not_applicable", None)
    assert results(run, "exact_match") == [("scored", 1), ("scored", 0), skipped, skipped]
    assert results(run, "tokens") == [("scored", 10), ("scored", 20), skipped, skipped]
    assert report.metrics["latency"]["scored"] == 2
    assert list(run.get_record_details()["exact_match__explanation"][2:]) == [
        "the app failed: boom",
        "the record has no RECORD_ROOT.GROUND_TRUTH_OUTPUT",
    ]
    assert run.get_status() == eh.RunStatus.COMPLETED


def test_costs_in_two_currencies_are_never_one_metric(house):
    def run_of(name, currencies):
        return log_run(house, name, {"input": ["a", "b"], "COST.COST": [1.0, 2.0], "COST.COST_CURRENCY": currencies})

    with pytest.raises(eh.InvalidDataError, match="both 'USD' and 'credits'"):
        run_of("mixed", ["USD", "credits"]).compute_metrics(["cost"])
    versions = {run_of(it, [it, it]).compute_metrics(["cost"]).metrics["cost"]["version"] for it in ("USD", "credits")}
    assert len(versions) == 2
