"""A run knows the code that answered it, and is not started again with other code by accident."""

import importlib
import itertools
import runpy
import subprocess
import sys
import textwrap

import pandas as pd
import pytest

import evalhouse as eh
from evalhouse.tracing.app_fingerprint import read_app_code
from tests.support.traced_apps import calling_run
from tests.tracing.test_sql_app import APP, define, table_run

pytestmark = pytest.mark.slow

ROWS = pd.DataFrame({"q": ["a", "b"]})
SPEC = {"INPUT": "q"}
HELPERS = "def clean(text):\n    return text.strip()\n"
SCRIPT = """
import collections, functools, itertools, threading, time, uuid
import httpx
import evalhouse as eh

PROMPT = "Be brief."
TOTAL = 0
STARTED = time.time()

@functools.cache
def remember(question):
    global TOTAL
    TOTAL += 1

class Support:
    def __init__(self, model, api_key):
        self.model, self.api_key, self.tone = model, api_key, "kind"
        self.client, self.lock, self.numbers = httpx.Client(), threading.Lock(), itertools.count()
        self.cache, self.seen, self.calls, self.asked = {}, [], 0, collections.Counter()
        self.session = uuid.uuid4().hex

    def set_tone(self, tone):
        self.tone = tone

    @functools.cached_property
    def index(self):
        return [time.time()]

    @eh.instrument()
    def ask(self, question):
        from shop.helpers import clean
        seen = self.seen
        seen.append(question)
        self.calls += 1
        self.asked[question] += 1
        self.last = (next(self.numbers), self.index, STARTED, remember(question))
        return self.cache.setdefault(question, clean(f"{PROMPT} {self.model} {self.tone}"))

app = Support("small", api_key="first")
"""


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Run the script as a new process would, after an edit to it or to its helpers, and give the main method."""
    numbers = itertools.count()
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def forget():
        for name in ("shop", "shop.helpers"):
            sys.modules.pop(name, None)

    def load(old="", new="", as_module=False):
        forget()
        folder = tmp_path / str(next(numbers))
        (folder / "shop").mkdir(parents=True)
        (folder / "shop/helpers.py").write_text(HELPERS.replace(old, new))
        (folder / "support_app.py").write_text(SCRIPT.replace(old, new))
        monkeypatch.syspath_prepend(folder)
        if not as_module:
            return runpy.run_path(str(folder / "support_app.py"))["app"].ask
        monkeypatch.delitem(sys.modules, "support_app", raising=False)
        return importlib.import_module("support_app").app.ask

    yield load
    forget()
    sys.modules.pop("support_app", None)


def test_a_module_whose_name_starts_like_ours_is_part_of_the_app(tmp_path, monkeypatch):
    def ask(question):
        from evalhouse_prompts import PROMPT

        return PROMPT + question

    monkeypatch.syspath_prepend(tmp_path)
    fingerprints = set()
    for prompt in ("Be brief.", "Be rude."):
        (tmp_path / "evalhouse_prompts.py").write_text(f"PROMPT = {prompt!r}")
        importlib.invalidate_caches()
        fingerprints.add(read_app_code(ask).fingerprint)
    assert len(fingerprints) == 2


@pytest.mark.parametrize("as_module", [False, True])
@pytest.mark.parametrize(
    ("old", "new", "part"),
    [
        ("Be brief.", "Be rude.", "PROMPT"),
        (".strip()", ".upper()", "module shop.helpers"),
        ('"small"', '"large"', "Support.model"),
        ("{self.model} ", "", "Support.ask"),
        ('"first")', '"first"); app.set_tone("curt")', "Support.tone"),
    ],
)
def test_an_edit_is_seen(load, as_module, old, new, part):
    before = read_app_code(load(as_module=as_module))
    after = read_app_code(load(old, new, as_module))
    assert before.fingerprint != after.fingerprint
    assert before.parts[part] != after.parts[part]


@pytest.mark.parametrize("as_module", [False, True])
def test_clients_caches_counters_and_comments_are_no_change(load, as_module):
    ask = load(as_module=as_module)
    fresh = read_app_code(ask)
    ask("a")
    assert read_app_code(ask) == fresh
    assert read_app_code(load("\nclass", "\n# A comment.\nclass", as_module)) == fresh


def test_a_script_sees_a_helper_that_it_reaches_through_its_package(load, tmp_path):
    script = tmp_path / "script.py"
    script.write_text("import shop.helpers\ndef ask(question): return shop.helpers.clean(question)")
    found = set()
    for method in (".strip()", ".strip()", ".upper()"):
        load(".strip()", method)
        found.add(read_app_code(runpy.run_path(str(script))["ask"]).fingerprint)
    assert len(found) == 2


def test_a_new_key_and_the_rest_of_a_script_are_no_change(load):
    assert read_app_code(load()) == read_app_code(load('"first")', '"second")\nrows = [1, 2]'))


def test_a_chains_prompt_and_functions_are_seen():
    from langchain_core.prompts import ChatPromptTemplate
    from langchain_core.runnables import RunnableLambda

    def build(prompt, suffix):
        return ChatPromptTemplate([("system", prompt), ("user", "{q}")]) | RunnableLambda(lambda it: str(it) + suffix)

    chain = build("Be brief.", "!")
    fresh = read_app_code(chain.invoke).fingerprint
    chain.invoke({"q": "a"})
    others = [chain, build("Be brief.", "!"), build("Be rude.", "!"), build("Be brief.", "?")]
    assert [read_app_code(it.invoke).fingerprint == fresh for it in others] == [True, True, False, False]


def test_an_edited_app_is_refused_until_the_run_is_resumed_or_restarted(embedded, load, caplog):
    def outputs():
        return [text.split(".")[0] for text in run.get_records()["output"]]

    run = calling_run(embedded, load(), SPEC)
    assert run.start(ROWS.head(1)) == (1, 0, 0)
    run.compute_metrics(["json_valid"])
    assert calling_run(embedded, load(), SPEC).start(ROWS.head(1)) == (0, 0, 1)
    assert "called the app 0 times, and reused 1 earlier" in caplog.text

    run = calling_run(embedded, load("brief", "rude"), SPEC)
    with pytest.raises(eh.ConflictError, match=r"1 answer from another app.*'PROMPT'.*restart=True.*resume=True"):
        run.start(ROWS)
    assert run.describe()["pending"] == 0
    assert run.start(ROWS, resume=True) == (1, 0, 1)
    assert (outputs(), [code["answers_kept"] for code in run.describe()["code"]]) == (["Be brief", "Be rude"], [0, 1])

    with pytest.raises(eh.ConflictError):
        run.start(pd.DataFrame({"q": ["another source"]}), restart=True)
    assert len(outputs()) == 2
    assert run.start(ROWS, restart=True) == (2, 0, 0)
    described = run.describe()
    assert (outputs(), len(described["code"]), described["metrics"]) == (["Be rude"] * 2, 1, {})


def test_an_app_that_never_answered_can_be_mended(embedded):
    assert calling_run(embedded, lambda q: 1 / 0, SPEC).start(ROWS) == (2, 2, 0)
    assert calling_run(embedded, lambda q: q, SPEC).start(ROWS) == (2, 0, 0)


def test_a_script_resumes_in_a_new_process_after_a_commit_that_leaves_the_app_alone(tmp_path, folder):
    def run_in(*command):
        return subprocess.check_output(command, cwd=tmp_path, text=True).strip()

    def commit():
        run_in("git", "-c", "user.name=t", "-c", "user.email=t@example.com", "commit", "--allow-empty", "-m", "A step")
        return run_in("git", "rev-parse", "HEAD")

    driver = """
        import sys, pandas as pd
        with eh.connect(sys.argv[1]) as house:
            held = eh.App(app, app_name="app", connector=house, main_method=app.ask)
            run = held.add_run(eh.RunConfig(run_name="r", dataset_name="d", dataset_spec={"INPUT": "q"}))
            print(*run.start(pd.DataFrame({"q": sys.argv[2:]})), *(it["git_commit"] for it in run.describe()["code"]))
    """
    (tmp_path / "shop").mkdir()
    (tmp_path / "shop/helpers.py").write_text(HELPERS)
    (tmp_path / "main.py").write_text(SCRIPT + textwrap.dedent(driver))
    run_in("git", "init", "-q")
    first = commit()
    assert run_in(sys.executable, "main.py", str(folder), "a") == f"1 0 0 {first}"
    commit()
    assert run_in(sys.executable, "main.py", str(folder), "a", "b") == f"1 0 1 {first}"


def test_a_sql_app_is_known_by_its_definition_and_its_helpers(embedded):
    def define_helper(body):
        embedded.query(f"CREATE OR REPLACE FUNCTION EVALHOUSE.CORE.STYLED(Q VARCHAR) RETURNS VARCHAR AS $$ {body} $$")

    def call(procedure):
        result = run.call(procedure, app_function=APP)
        return result["records_added"], result["reused"], sorted(run.get_records()["output"])

    run = table_run(embedded, ["a", "b"])
    define_helper("UPPER(Q)")
    define(embedded, "STYLED(Q)")
    assert (call("START_RUN"), call("START_RUN")) == ((2, 0, ["A", "B"]), (0, 2, ["A", "B"]))
    assert run.describe()["code"][0]["definition"].strip() == "STYLED(Q)"
    define_helper("Q || '!'")
    with pytest.raises(eh.ConflictError, match=r"'CORE\.STYLED\(Q VARCHAR\)'.*RESTART_RUN"):
        call("START_RUN")
    assert (call("RESUME_RUN"), call("RESTART_RUN")) == ((0, 2, ["A", "B"]), (2, 0, ["a!", "b!"]))
