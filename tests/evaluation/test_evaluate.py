"""EVALUATE, from Python, SQL and the command."""

import json
import subprocess
import sys
import textwrap
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pandas as pd
import pytest

import evalhouse as eh
from evalhouse_core.default_columns import infer_dataset_spec
from tests.metrics.support import script, verdict_requests
from tests.support.cortex_agents import add_version, reply
from tests.support.traces import AGENT

CASES = [{"input": f"{n}", "expected": f"{2 * n}"} for n in range(100)]
GATE = {"against": "released", "margins": {"exact_match": 0.1}}


def double(number):
    return str(2 * int(number))


def overflow(number):
    return str(2 * int(number) % 100)


def logs(app):
    return pd.DataFrame([case | {"output": app(case["input"])} for case in CASES])


def is_short(answer):
    return len(answer) < 3


@pytest.fixture
def evaluate(embedded):
    return partial(eh.evaluate, app_name="sums", connector=embedded)


def stored_verdicts(house):
    return house.query("SELECT VERDICT FROM RUN_VERDICTS ORDER BY ASKED_AT")["VERDICT"].tolist()


def call(house, source, more=""):
    return json.loads(house.query(f"CALL EVALUATE('sums', {source}, ['exact_match']{more})").iloc[0, 0])


def test_logs_do_not_pass_until_there_is_a_baseline_and_each_verdict_is_kept(embedded, evaluate):
    first = evaluate(logs(double), **GATE)
    assert (bool(first), first.gate.verdict, first.diff) == (False, "inconclusive", None)
    assert f"has no baseline 'released' yet. To start from this run, promote '{first.run.run_name}'" in str(first)
    assert 'failures="1"' in first.gate.to_junit()
    first.run.promote("released")

    worse = evaluate(logs(overflow), **GATE, promote="released")
    assert (bool(worse), worse.gate.verdict, worse.diff.metrics["exact_match"].mean_delta) == (False, "fail", -0.5)
    same = evaluate(logs(double), **GATE, promote="released")
    assert (bool(same), same.baseline.run_name) == (True, first.run.run_name)
    assert same.run.app.get_run("released").run_name == same.run.run_name
    assert stored_verdicts(embedded) == ["inconclusive", "fail", "pass"]


@pytest.mark.slow
def test_an_app_is_called_and_the_baseline_gets_the_metrics_that_it_lacks(evaluate):
    first = evaluate(double, CASES, ["token_f1"])
    assert not first
    assert "nothing was gated" in str(first)
    short = eh.Metric(is_short, selectors={"answer": eh.Selector.select_record_output()}, higher_is_better=True)
    result = evaluate(overflow, CASES, [short], against=first.run, margins={"exact_match": 0.1}, app_version="v2")
    assert (result.gate.verdict, result.run.app_version) == ("fail", "v2")
    assert {name: it.mean_delta for name, it in result.diff.metrics.items()} == {"exact_match": -0.5, "is_short": 0.5}


@pytest.mark.slow
def test_the_baseline_gets_corrected_answers_and_new_cases_do_not_block_it(embedded, evaluate):
    golden, spec = embedded.dataset("golden"), {"INPUT_ID": "id", "INPUT": "input", "GROUND_TRUTH_OUTPUT": "expected"}
    cases = pd.DataFrame(CASES).assign(id=range(100))
    golden.put(cases[:90].assign(expected=["wrong"] * 20 + cases["expected"][20:90].tolist()), spec)
    evaluate(double, "golden", ["exact_match"]).run.promote("released")
    golden.put(cases, spec)

    result = evaluate(double, golden, **GATE)
    assert "updated to version 2 of 'golden'" in str(result)
    (check,) = result.gate.checks
    assert (check.verdict, check.mean_a, check.n_inputs, check.n_new_cases) == ("pass", 1, 90, 10)
    assert not evaluate(lambda number: double(number) * (int(number) < 90), "golden", **GATE)

    # A reworded case is not a new one, even once an update has dropped the baseline's answer to it.
    golden.put(cases[:30].assign(input=" +" + cases["input"][:30], expected="0"), spec)
    assert "has not answered 30" in evaluate(double, "golden", **GATE, new_cases="ignore").gate.reason


@pytest.mark.slow
@pytest.mark.parametrize("source", ["app", "logs"])
def test_the_baseline_gets_answers_that_were_corrected_in_a_frame(evaluate, source):
    def run(app, cases, **more):
        answered = [case | {"output": app(case["input"])} for case in cases]
        return evaluate(*((app, cases) if source == "app" else (answered, None)), ["exact_match"], **more)

    twins = [{"input": "100", "expected": text} for text in ("200", "two hundred")]
    mistaken = [case | {"expected": "wrong"} for case in CASES[80:]]
    run(double, CASES[:80] + mistaken + twins).run.promote("released")

    result = run(lambda number: double(number) * (not 80 <= int(number) < 100), CASES + twins, **GATE)
    assert "Its records with new ones: 20." in str(result)
    (check,) = result.gate.checks
    assert (check.verdict, check.n_inputs, check.mean_a) == ("fail", 102, pytest.approx(101 / 102))
    again = run(double, CASES + twins, **GATE)
    assert (again.gate.verdict, again.notes) == ("pass", [])


@pytest.mark.slow
def test_a_baseline_keeps_its_answers_beside_imported_scores_or_an_older_run(evaluate):
    mistaken = logs(double).assign(expected="wrong")
    older = evaluate(mistaken, None, ["exact_match"]).run
    evaluate(logs(double), None, ["exact_match"]).run.promote("released")
    assert eh.evaluate(older, **GATE).gate.checks[0].n_relabelled == 100

    evaluate(mistaken.assign(grade=1), columns={"SCORE.grade": "grade"}).run.promote("released")
    assert evaluate(logs(double), **GATE).gate.checks[0].n_relabelled == 100


@pytest.mark.slow
def test_answers_that_cannot_be_scored_or_paired_leave_a_verdict(embedded, evaluate):
    def crash(number):
        raise RuntimeError("a secret")

    baseline = evaluate(logs(double), None, ["exact_match"]).run
    baseline.promote("released")
    with pytest.raises(eh.InvalidDataError, match=r"failed on every record.*a secret"):
        evaluate(crash, CASES, **GATE)
    with pytest.raises(eh.IncomparableRunsError, match="share no inputs"):
        evaluate(logs(double).assign(input="other"), **GATE)
    names = {"app_name": "sums", "baseline": "released", "candidate": baseline.app.list_runs()[-1].run_name}
    for procedure, options in [("RECORD_GATE", {}), ("SCORE_AND_GATE", {"record": True}), ("SCORE_AND_GATE", {})]:
        with pytest.raises(eh.IncomparableRunsError):
            embedded.call(procedure, **names, margins=GATE["margins"], options=options)

    assert stored_verdicts(embedded) == ["inconclusive"] * 4
    crashed, *unpaired = baseline.app.verdicts()["reason"]
    assert ("failed on 100 of the 100 records" in crashed, "secret" in crashed) == (True, False)
    assert all("share no inputs" in reason for reason in unpaired)


@pytest.mark.slow
def test_evaluations_at_once_get_their_own_runs(embedded, folder):
    def evaluate_alone(app):
        with eh.connect(folder) as house:
            together.wait()
            result = eh.evaluate(logs(app), floors={"exact_match": 0.9}, app_name="sums", connector=house)
            return result.run.run_name, result.gate.verdict

    together = threading.Barrier(2)
    with ThreadPoolExecutor() as pool:
        assert list(dict(pool.map(evaluate_alone, [double, overflow])).values()) == ["pass", "fail"]


@pytest.mark.slow
def test_judging_is_priced_first_and_a_changed_judge_scores_the_baseline_again(embedded, evaluate, judge, capsys):
    embedded.query("INSERT INTO JUDGE_PRICES VALUES ('scripted', 1, 1)")
    seen = []
    script(judge, lambda request: seen.append(capsys.readouterr().err) or {"reason": "As scripted.", "score": 3})
    gate = {"against": "released", "margins": {"polite": 0.3}}
    evaluate(logs(double), None, [{"name": "polite", "criteria": "Is it polite?"}]).run.promote("released")
    assert "Judging needs 100 calls for about" in "".join(seen)

    kind = [{"name": "polite", "criteria": "Is it kind?"}]
    with pytest.warns(match="max_credits"):
        capped = evaluate(logs(overflow), None, kind, **gate, stop_early=True, max_credits=0)
    assert (capped.gate.verdict, capped.gate.judging.state, len(verdict_requests(judge))) == (
        "inconclusive",
        "capped",
        100,
    )
    assert "scored again on 'polite'" in str(capped)
    resumed = eh.evaluate(capped.run, None, kind, **gate, stop_early=True)
    assert (resumed.gate.verdict, resumed.gate.judging.cases_judged) == ("pass", 48)


@pytest.mark.slow
def test_floors_need_no_baseline_and_fail_a_run_that_has_none_yet(evaluate):
    assert evaluate(logs(double), floors={"exact_match": 0.9})
    assert evaluate(logs(double), **GATE, floors={"exact_match": 0.9}).gate.verdict == "inconclusive"
    assert evaluate(logs(overflow), **GATE, floors={"exact_match": 0.9}).gate.verdict == "fail"
    critical = logs(double).assign(Critical=[True] + [False] * 99)
    critical.loc[0, "output"] = "1"
    assert evaluate(critical, floors={"exact_match": 0.5}, must_pass="critical").gate.must_pass[0].n_failed == 1


@pytest.mark.slow
def test_sql_evaluates_a_table_a_function_and_an_agent(embedded):
    embedded.session.create_dataframe(
        logs(double).to_numpy().tolist(), ["Q", "EXPECTED", "OUTPUT"]
    ).write.save_as_table("LOGS_OF_SUMS")
    table = "'table': 'LOGS_OF_SUMS', 'columns': {'INPUT': 'Q'}"
    name = call(embedded, f"{{{table}}}")["run"]["run_name"]
    embedded.query(f"CALL PROMOTE_RUN('sums', '{name}')")
    gate = ", 'released', {'exact_match': 0.1}"

    embedded.query("CREATE FUNCTION TWICE(Q TEXT) RETURNS VARCHAR AS $$ CAST(CAST(Q AS INT) * 2 AS VARCHAR) $$")
    assert call(embedded, f"{{'function': 'TWICE', {table}}}", gate)["verdict"] == "pass"
    add_version(embedded, "LIVE", lambda said: reply(overflow(said[-1])))
    with pytest.raises(eh.GateError, match="is fail"):
        call(embedded, f"{{'agent': '{AGENT}', 'agent_version': 'LIVE', {table}}}", f"{gate}, NULL, TRUE")
    assert stored_verdicts(embedded) == ["pass", "fail"]


def test_mistakes_are_refused_before_the_app_is_called_and_leave_no_run(embedded, evaluate):
    calls = []
    for arguments, message in [
        ({"metrics": ["exact_mach"]}, "Did you mean 'exact_match'"),
        ({"margins": {"exact_match": 0.1}}, "A margin needs a baseline"),
        ({"stop_erly": True}, "Did you mean 'stop_early'"),
        ({"promote": "released"}, "needs margins or floors"),
        ({"dataset": [{"text": "1"}]}, "Say which holds the input"),
        ({"dataset": "golden"}, "There is no dataset 'golden'"),
    ]:
        with pytest.raises(eh.EvalhouseError, match=message):
            evaluate(calls.append, **{"dataset": CASES} | arguments)
    with pytest.raises(eh.InvalidDataError, match="not a number"):
        evaluate(logs(double).assign(latency="quick"))
    assert (calls, eh.App(app_name="sums", connector=embedded).list_runs()) == ([], [])


def test_numbers_in_a_list_of_dicts_stay_as_they_are_written(evaluate):
    cases = [{"input": 1, "expected": 2}, {"input": 2}]
    records = evaluate(lambda number: 2 * number, cases).run.get_record_details()
    assert (records["output"].tolist(), records["ground_truth_output"][0]) == (["2", "4"], "2")


def test_usual_column_names_need_no_mapping():
    def infer(*columns, has_results=True, given=None):
        spec = infer_dataset_spec(columns, given, has_results=has_results)
        return {column: key.removeprefix("record_root.") for key, column in spec.items()}

    assert infer("QUESTION", "Answer", "expected output", "Sales Team") == {
        "QUESTION": "input",
        "Answer": "output",
        "expected output": "ground_truth_output",
        "Sales Team": "metadata.sales_team",
    }
    assert infer("input", "answer", "model", has_results=False) == {
        "input": "input",
        "answer": "ground_truth_output",
        "model": "metadata.model",
    }
    assert infer("input", "output", "answer")["answer"] == "metadata.answer"
    assert infer("input", "cost", given={"COST": None})["cost"] == "metadata.cost"
    with pytest.raises(eh.InvalidDataError, match="'answer', 'response' could be the output"):
        infer("input", "answer", "response")


@pytest.mark.slow
def test_the_command_reads_a_file_whose_paths_start_from_its_folder(cli, tmp_path):
    pd.DataFrame(CASES).to_csv(tmp_path / "cases.csv", index=False)
    (tmp_path / "sums_app.py").write_text("def ask(number):\n    return str(2 * int(number))\n")
    logs(overflow).to_json(tmp_path / "logs.jsonl", orient="records", lines=True)
    file, gate = tmp_path / "evalhouse.yml", "app_name: sums\nagainst: released\nmargins: {exact_match: 0.1}\n"

    file.write_text(f"{gate}app: sums_app.py:ask\ncases: cases.csv")
    assert cli("evaluate", file, "--run-name", "first").code == 3
    assert cli("promote", "sums", "first").code == 0
    assert cli("evaluate", file).code == 0

    file.write_text(f"{gate}logs: logs.jsonl")
    ended = cli("evaluate", file, "--markdown", tmp_path / "gate.md")
    assert (ended.code, "Worst regressions" in ended.out) == (1, True)
    assert "gate: fail" in (tmp_path / "gate.md").read_text()

    (tmp_path / "quitter.py").write_text("raise SystemExit(0)")
    mistakes = {"logs: a.csv\napp: a.py:b": "one source", "- a": "must hold keys", "app: quitter.py:ask": "sys.exit(0)"}
    for text, message in mistakes.items():
        file.write_text(text)
        ended = cli("evaluate", file)
        assert (ended.code, message in ended.err) == (2, True)


@pytest.mark.slow
def test_a_failed_assertion_in_pytest_shows_the_reason_and_the_worst_regressions(folder, tmp_path):
    test = f"""
        import evalhouse as eh

        def test_release():
            with eh.connect({str(folder)!r}) as house:
                old, new = ([{{"input": n, "output": it, "expected": "Paris"}} for n in range(30)] for it in ANSWERS)
                options = {{"metrics": ["exact_match"], "app_name": "capitals", "connector": house}}
                result = eh.evaluate(new, against=eh.evaluate(old, **options).run, margins=MARGINS, **options)
                assert result.gate

        ANSWERS, MARGINS = ("Paris", "Lyon"), {{"exact_match": 0.1}}
    """
    (tmp_path / "test_release.py").write_text(textwrap.dedent(test))
    command = [sys.executable, "-m", "pytest", "--disable-plugin-autoload", "-p", "evalhouse.pytest_plugin"]
    shown = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    failure = "\n".join(line for line in shown.splitlines() if line.startswith("E "))
    for text in ("shows a loss of more than 0.1", "Worst regressions", "baseline:  Paris", "candidate: Lyon"):
        assert text in failure, shown
