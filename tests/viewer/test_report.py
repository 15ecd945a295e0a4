"""The HTML report, and what notebooks and terminals show."""

import subprocess
import sys

import numpy as np
import pytest

import evalhouse as eh
from evalhouse_core.phrases import format_figure
from evalhouse_deploy.embedded import observe
from tests.support.runs import log_run
from tests.viewer.samples import INVENTED, LONG_NAMES, UNIT_SCORE, UNSUPPORTED, Page, diff_of, marked_up_names, markup

pytestmark = pytest.mark.slow


@pytest.fixture
def diff(sampled):
    return diff_of(sampled, "support", "before", "after")


def test_the_report_has_the_verdict_the_figures_the_slices_and_the_worst_items(diff, tmp_path):
    assert diff.to_html(tmp_path / "report.html") is None
    text = Page((tmp_path / "report.html").read_text(encoding="utf-8")).text
    assert "“after” is worse than “before” on groundedness and token_f1" in text
    assert "groundedness worse 1.00 0.825 -0.175" in text  # 14 of 40 answers lose half their score.
    assert "By topic" in text
    assert "Worst regressions: 10 of 14" in text
    assert f"{INVENTED} Why 1. The sources bear it out. 2. {UNSUPPORTED}" in text


def test_the_report_leads_with_the_gate_and_has_the_history(sampled):
    diff = diff_of(sampled, "swept", "medium", "small")
    text = Page(diff.to_html(margins={"right": 0.05}, floors={"right": 0.1}, new_cases="ignore")).text
    parts = [
        "Do not ship: “small”",
        "right margin 0.05 fails",
        "right floor 0.1 passes",
        "What changed",
        "The releases of",
    ]
    assert sorted(parts, key=text.index) == parts
    assert "0.950 in large, and 0.600 in small" in text


def test_a_gate_that_passes_by_a_raised_allowance_is_not_green(sampled):
    page = Page(diff_of(sampled, "gated", "base", "crashed").to_html(margins={"right": 0.1}, max_lost=0.5))
    assert "“crashed” passes the gate, but lost 20.0% of its cases: the allowance is 50%" in page.text
    assert not any("tone-safe" in element.get("class", "") for element in page.elements)


def test_the_report_shows_what_was_expected_and_the_contexts_that_changed(sampled):
    text = Page(diff_of(sampled, "agent", "old", "new").to_html()).text
    assert "Expected In Leeds." in text
    assert "removed Order 7 left Leeds." in text


@pytest.mark.parametrize(
    ("runs", "title"),
    [
        (("gated", "base", "crashed"), "Not safe to ship “crashed”: of 100 cases, 20 crashed"),
        (("rubric", "lenient", "strict"), "Not comparable"),
        (("gated", "base", "equal"), "These cases cannot tell whether “equal” is better or worse than “base”"),
        (("gated", "taxed", "base"), "“base” is better than “taxed”"),
    ],
)
def test_with_no_gate_nothing_is_called_safe(sampled, runs, title):
    page = Page(diff_of(sampled, *runs)._repr_html_())
    assert page.text.startswith(title)
    assert not any("tone-safe" in element.get("class", "") for element in page.elements)


def test_a_candidate_is_not_blamed_for_the_baselines_crashes(embedded):
    embedded.register_metric("s", UNIT_SCORE)
    rows = {"input": list(map(str, range(50)))}
    old = log_run(embedded, "old", rows | {"score.s": [0] * 50, "error": ["Timeout"] * 10 + [None] * 40})
    text = Page(old.compare(log_run(embedded, "mended", rows | {"score.s": [1] * 50}))._repr_html_()).text
    assert (text.startswith("“mended” is better than “old”"), "10 crashed" in text) == (True, True)


def test_a_report_of_twelve_metrics_by_a_hundred_slices_has_them_all(sampled):
    assert diff_of(sampled, "wide", *LONG_NAMES).to_html(slice_by="part", worst=0).count("the worst 15 of 100") == 12


def test_the_plot_puts_each_delta_and_interval_on_the_axis(diff):
    page = Page(diff._repr_html_())
    assert "-0.3 +0.3" in page.text
    summary = diff.summary().set_index("metric").loc[["groundedness", "token_f1", "context_relevance"]]
    places = 50 + summary[["mean_delta", "ci_lower", "ci_upper"]].to_numpy(float) / 0.3 * 50
    drawn = [
        [dot, left, 100 - right] for (dot,), (left, right) in zip(*map(page.styles, ("dot", "whisker")), strict=True)
    ]
    assert np.array(drawn) == pytest.approx(places, abs=0.01)


def test_worst_0_leaves_out_every_records_text(diff):
    html = diff.to_html(worst=0, slice_by=[])
    assert not any(question in html for question in diff.items_df("groundedness").input)
    assert INVENTED not in html
    assert "By topic" not in html


@pytest.mark.parametrize(("options", "cause"), [({"worst": -1}, "worst cannot"), ({"slice_by": "topc"}, "'topc'")])
def test_a_refused_report_leaves_the_file_as_it_was(diff, tmp_path, options, cause):
    (path := tmp_path / "report.html").write_text("earlier")
    with pytest.raises(eh.InvalidArgumentError, match=cause):
        diff.to_html(path, **options)
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("report.html", "earlier")]


def test_markup_is_text_in_the_report_and_in_notebooks(sampled, bait):
    app_name, baseline, candidate = marked_up_names(bait.url)
    diff = diff_of(sampled, app_name, baseline, candidate)
    run = eh.App(app_name=app_name, connector=sampled).get_run(candidate)
    shown = {
        diff.to_html(): ["app", "input0", "answer", "explanation", "key", "value1", "criteria0.0", "error", "failure"],
        diff._repr_html_(): ["baseline", "candidate"],
        run._repr_html_(): ["app", "candidate", "label", "description"],
    }
    for html, places in shown.items():
        page = Page(html)
        assert [place for place in places if markup(bait.url, place) not in page.text] == []
        assert not [element for element in page.elements if element["tag"] in ("a", "img", "script")]


def test_the_report_stays_small_however_long_the_texts_and_many_the_slices(embedded):
    rows = {"input": [f"{n} " + "q" * 5000 for n in range(300)], "output": ["x" * 50_000] * 300}
    rows["metadata.part"] = [n % 150 for n in range(300)]
    runs = [log_run(embedded, name, rows | {"score.s": [score] * 300}) for name, score in (("a", 1), ("b", 0))]
    html = runs[0].compare(runs[1]).to_html(slice_by="part")
    assert len(html) < 100_000
    assert "… and 48,500 more characters" in Page(html).text
    assert "the worst 15 of 150" in html


def test_a_gain_is_called_one_in_the_metrics_own_direction(embedded):
    questions = list(map(str, range(30)))
    a, b = (log_run(embedded, name, {"input": questions, "score.wait": [s] * 30}) for name, s in (("a", 9), ("b", 2)))
    text = Page(a.compare(b, metric_directions={"wait": False}).to_html()).text
    assert "“b” is better than “a” on wait" in text
    assert "wait lower is better" in text
    assert "cannot tell whether both runs scored wait in the same way" in text


def test_the_command_writes_the_report_without_streamlit(sampled_folder, tmp_path):
    code = "import sys; sys.modules['streamlit'] = None; from evalhouse.cli.main import main; main()"

    def run(*arguments):
        command = [sys.executable, "-c", code, *arguments, "--local", sampled_folder]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    assert (
        run("report", "support", "before", "after", "-m", "token_f1", "--worst", "2", "--margin", "token_f1=0.5").stdout
        == "Wrote report.html.\n"
    )
    text = Page((tmp_path / "report.html").read_text(encoding="utf-8")).text
    assert "Worst regressions: 2 of 14" in text
    assert "Ship: “after” passes the gate" in text
    assert "groundedness" not in text
    refused = run("ui")
    assert (refused.returncode, '".[ui]"' in refused.stderr) == (2, True)


def test_a_diff_in_a_notebook_sends_no_statement(diff, sampled):
    with observe(sampled.session) as sent:
        assert "is worse than" in diff._repr_html_()
    assert sent == []


def test_a_run_shows_its_status_and_each_metrics_results(sampled):
    app = eh.App(app_name="odd", connector=sampled)
    run = app.get_run("half")
    head, _, scores = str(run).splitlines()
    assert head == "half of odd v1: partially completed, 8 records"
    assert scores.split()[:2] + scores.split()[-5:] == ["length", format_figure(4.0), "50.0%", "4", "0", "4", "0"]
    assert "4 of 8 scored (50.0%) 4 failed" in Page(run._repr_html_()).text
    assert str(app.get_run("failed")) == "failed of odd v1: failed, 8 records, the app failed on 8"


def test_a_run_that_cannot_be_read_falls_back_to_its_repr(embedded):
    deleted, closed = (log_run(embedded, name, {"input": ["q"]}) for name in "ab")
    deleted.delete()
    assert (str(deleted), deleted._repr_html_()) == (repr(deleted), None)
    embedded.close()
    assert (str(closed), closed._repr_html_()) == (repr(closed), None)
