import json

import pandas as pd
import pytest

import evalhouse as eh
from tests.support.runs import add_run, log_run

SPEC = {"RECORD_ROOT.INPUT": "q"}
ROWS = {"input": ["a", "b", "c"], "output": ["x", "y", "z"]}


def test_a_run_keeps_every_field_of_its_config(house):
    fields = {"description": "it's \\ $new\n%s ?", "label": "l", "llm_judge_name": "m", "metric_max_workers": 3}
    made = add_run(house, "Zoë's run", SPEC, app_version="v7", invocation_max_workers=2, **fields)
    found = eh.App(app_name="app", connector=house).get_run("Zoë's run")
    assert found.config == made.config
    assert found.describe().items() >= (fields | {"app_version": "v7", "status": "CREATED", "records": 0}).items()
    assert found.get_status() is eh.RunStatus.CREATED


def test_a_new_run_stores_the_default_judge(house):
    assert add_run(house, "first", SPEC).config.llm_judge_name == "llama3.3-70b"
    house.call("SET_DEFAULT_JUDGE", model="claude-haiku-4-5")
    assert add_run(house, "second", SPEC).config.llm_judge_name == "claude-haiku-4-5"
    assert add_run(house, "first", SPEC).config.llm_judge_name == "llama3.3-70b"


def test_adding_a_run_again_gives_the_same_run_and_another_config_is_refused(house):
    assert add_run(house, "r", SPEC).run_id == add_run(house, "r", SPEC).run_id
    with pytest.raises(eh.ConflictError, match="another 'app_version'"):
        add_run(house, "r", SPEC, app_version="v2")
    with pytest.raises(eh.ConflictError, match="another 'dataset_spec'"):
        add_run(house, "r", {"RECORD_ROOT.INPUT": "other"})
    assert add_run(house, "r", SPEC, app_name="other").app_name == "other"


def test_runs_are_listed_oldest_first(house):
    log_run(house, "z", ROWS | {"score.s": [1, 0, 1]}, label="nightly")
    run = add_run(house, "a", SPEC, app_version="v2")
    add_run(house, "elsewhere", SPEC, app_name="other")
    assert [(each.run_name, each.app_version) for each in run.app.list_runs()] == [("z", "v1"), ("a", "v2")]
    listed = house.frame("LIST_RUNS", label="nightly")[["run_name", "status", "records", "metrics"]]
    assert listed.to_numpy().tolist() == [["z", "INVOCATION_COMPLETED", 3, "s"]]
    assert house.frame("LIST_RUNS", app_name="nobody").empty


def test_update_changes_only_what_is_given(house):
    run = add_run(house, "r", SPEC, description="old", label="kept")
    run.update(description="new", llm_judge_name="other")
    assert run.app.get_run("r").config == run.config
    assert (run.description, run.label, run.config.llm_judge_name) == ("new", "kept", "other")
    run.update(label="")
    assert run.app.get_run("r").label is None


def test_status_follows_the_rows(house):
    assert log_run(house, "some", ROWS | {"error": [None, "boom", ""]}).get_status() == "INVOCATION_PARTIALLY_COMPLETED"
    assert log_run(house, "all", ROWS | {"error": ["a", "b", "c"]}).get_status() == "FAILED"
    run = log_run(house, "none", ROWS)
    assert run.get_status() == "INVOCATION_COMPLETED"
    run.cancel()
    assert run.get_status() == "CANCELLED"
    run.start(pd.DataFrame(ROWS))
    assert run.get_status() == "INVOCATION_COMPLETED"


def test_a_run_under_the_wrong_app_says_what_exists(house):
    add_run(house, "baseline", SPEC, app_name="support")
    with pytest.raises(eh.NotFoundError, match=r"'suport' has no run 'baseline'.*exists under 'support'"):
        eh.App(app_name="suport", connector=house).get_run("baseline")
    with pytest.raises(eh.NotFoundError, match="Did you mean 'baseline'"):
        eh.App(app_name="support", connector=house).get_run("Baselin")


def stored(house, table):
    return house.session.table(f"{house.home}.{table}").count()


def test_a_deleted_run_keeps_its_rows_and_its_name_starts_empty(house):
    log_run(house, "r", ROWS).delete()
    assert stored(house, "RECORDS") == 3
    again = add_run(house, "r", SPEC)
    assert again.get_records().empty
    assert again.get_status() == "CREATED"


def test_purge_removes_the_runs_rows_and_those_of_earlier_runs_of_its_name(house):
    kept = log_run(house, "kept", ROWS | {"score.s": [1, 0, 1]})
    log_run(house, "r", ROWS).delete()
    run = log_run(house, "r", ROWS | {"score.s": [1, 1, 1]})
    run.delete(purge=True)
    assert [stored(house, table) for table in ("RUNS", "RECORDS", "SCORES", "RUN_METRICS")] == [1, 3, 3, 1]
    assert kept.get_records()["s"].tolist() == [1, 0, 1]
    with pytest.raises(eh.NotFoundError):
        run.delete()


def test_from_metadata_df(house):
    run = add_run(house, "r", SPEC, label="l")
    frame = pd.DataFrame({"DESCRIBE_RUN": [json.dumps(run.describe())]})
    assert eh.Run.from_metadata_df(frame, {"app": run.app}).config == run.config
    with pytest.raises(ValueError, match="first cell"):
        eh.Run.from_metadata_df(pd.DataFrame(), {"app": run.app})


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"dataset_spec": {"RECORD_ROOT.INPT": "q"}}, "Did you mean 'RECORD_ROOT.INPUT'"),
        ({"dataset_spec": {"input": "q", "RECORD_ROOT.INPUT": "r"}}, "twice"),
        ({"dataset_spec": {"SCORE.f1": "q", "SCORE.F1": "r"}}, "twice"),
        ({"dataset_spec": {"SCORE.": "q"}}, "not a dataset_spec key"),
        ({"lable": "x"}, "Did you mean 'label'"),
        ({"run_name": " "}, "run_name cannot be ' '"),
        ({"mode": "LOGS"}, "mode cannot be 'LOGS'"),
        ({"source_type": "TABLE", "dataset_name": "t; DROP TABLE t"}, "Snowflake name"),
        ({"invocation_max_workers": 0}, "invocation_max_workers cannot be 0"),
    ],
)
def test_python_and_sql_refuse_the_same_configs(house, change, message):
    config = {"run_name": "r", "dataset_name": "d", "dataset_spec": SPEC} | change
    with pytest.raises(eh.InvalidArgumentError, match=message):
        eh.RunConfig(**config)
    with pytest.raises(eh.InvalidArgumentError, match=message):
        house.call("CREATE_RUN", app_name="app", app_version="v1", config=config)


def test_validate_dataset_spec_normalises_keys():
    spec = {"Record_Root.Input": "Q", "ai.observability.record_root.output": "A", "INPUT_ID": "I", "SCORE.F1": "F"}
    normal = {"record_root.input": "Q", "record_root.output": "A", "record_root.input_id": "I", "score.F1": "F"}
    assert eh.validate_dataset_spec(spec) == normal
