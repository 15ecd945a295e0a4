"""Every example runs, of today's docs and of the released ones, and prints what its page shows.

A page's blocks run in order, in one namespace and one empty folder. In shown output, `...` stands for any text.
"""

import doctest
import io
import json
import logging
import os
import re
import shlex
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

import evalhouse as eh
from docs import generate
from evalhouse.cli.main import main
from tests.pairwise.support import choose_by
from tests.support.cortex_agents import add_guides_agent
from tests.support.doc_examples import Example, examples, pages
from tests.support.traces import add_events, rag

ROOT = Path(__file__).parents[1]
PAGES = pages(ROOT)
RELEASED = json.loads((ROOT / "tests" / "released" / "doc_examples.json").read_text())
EXAMPLES = {page.name: examples(page) for page in PAGES if examples(page)}
EXAMPLES |= {f"released {name}": [Example(*block) for block in blocks] for name, blocks in RELEASED.items()}
QUICK = ("README.md", "comparing.md")
VERDICT_EXITS = (0, 1, 3)


def run_command(arguments):
    with pytest.raises(SystemExit) as ended:
        main(arguments)
    assert ended.value.code in (VERDICT_EXITS if arguments[0] in ("gate", "evaluate") else (0,)), arguments


def run_shell(code):
    """`evalhouse` runs in this process, which may hold the folder already. Other blocks go to a shell whole."""
    lexer = shlex.shlex(code.replace("\\\n", " "), posix=True)
    if not code.startswith("evalhouse "):
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        subprocess.run(["bash", "-e", "-c", code], check=True, env=os.environ | {"PATH": path})
        return
    lexer.whitespace_split = True
    commands = []
    for word in lexer:
        commands.append([]) if word == "evalhouse" else commands[-1].append(word)
    for arguments in commands:
        run_command(arguments)


def run_example(example, script, namespace):
    """What the example prints, to standard output and standard error alike."""
    with redirect_stdout(io.TextIOWrapper(io.BytesIO(), "utf-8")) as printed, redirect_stderr(printed):
        if example.language == "python":
            script.write_text(example.code)  # An earlier block's functions keep their source.
            exec(compile(example.code, script, "exec"), namespace)
        elif example.language == "sql":
            run_command(["sql", "--", example.code])
        else:
            run_shell(example.code)
    printed.seek(0)
    return printed.read()


def reward_a_friendly_tone(request):
    """The judge of labels.md, which looks for the answer only when its rubric says to ignore the tone."""
    answers, friendly = "ships on Monday" in request.prompt, "Happy to help" in request.prompt
    score = 3 * answers if "Ignore its tone" in request.prompt else 2 * friendly + answers + (answers and not friendly)
    return {"reason": "Scripted.", "score": int(score)}


def prepare(page, folder, judge):
    """Set up what the page takes its reader to have."""
    if page == "cortex-agents.md":
        with eh.connect(folder) as house:
            add_guides_agent(house)
    elif page == "monitoring.md":
        lately = datetime.now(UTC) - timedelta(minutes=10)
        spans = [span for number in range(100) for span in rag(f"request {number}", at=lately)]
        with eh.connect(folder) as house:
            add_events(house, spans, "APPS.PROD.SUPPORT", "Cortex Agent")
    elif page == "labels.md":
        judge.reply = reward_a_friendly_tone
    elif page == "pairwise.md":
        reason = "Only it says when the order arrives."
        choose_by(judge, lambda first, _: {"reason": reason, "winner": "first" if "Monday" in first else "second"})


@pytest.mark.parametrize(
    "page", [page if page in QUICK else pytest.param(page, marks=pytest.mark.slow) for page in EXAMPLES]
)
def test_examples_run_and_print_what_is_shown(page, folder, judge, monkeypatch):
    monkeypatch.chdir(folder.parent)
    monkeypatch.setenv("COLUMNS", "120")
    monkeypatch.setattr(logging.getLogger("evalhouse"), "propagate", False)  # Warnings are printed, as for a user.
    prepare(page, folder, judge)
    folder.rename(".evalhouse")
    namespace = {"__name__": "__main__"}
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    try:
        for place, example in enumerate(EXAMPLES[page]):
            printed = run_example(example, Path(f"example_{place}.py"), namespace)
            assert not example.shown or doctest.OutputChecker().check_output(example.shown, printed, flags), printed
    finally:
        for house in [value for value in namespace.values() if isinstance(value, eh.House)]:
            house.close()


def read_prose(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)


def find_links(page):
    """The file and the anchor of each link within the project."""
    links = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", re.sub(r"`[^`\n]*`", "", read_prose(page)))
    return [((page.parent / path).resolve() if path else page, anchor) for path, anchor in links]


def find_anchors(page):
    headings = re.findall(r"^#+ (.*)", read_prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = find_links(page)
    assert [path for path, _ in links if not path.exists()] == []
    assert [(path.name, anchor) for path, anchor in links if anchor and anchor not in find_anchors(path)] == []


def test_the_readme_links_every_page():
    assert set(PAGES[1:]) - {path for path, _ in find_links(ROOT / "README.md")} == set()


def test_the_python_page_has_every_public_name():
    methods = [name for owner in (eh.App, eh.Run, eh.Dataset) for name, it in vars(owner).items() if callable(it)]
    names = {name for name in [*eh.__all__, *methods] if not name.startswith("_")}
    assert names - set(re.findall(r"\w+", (ROOT / "docs" / "python.md").read_text())) == set()


@pytest.mark.parametrize("name", generate.PAGES)
def test_generated_pages_are_current(name):
    assert (ROOT / "docs" / name).read_text() == generate.PAGES[name](), "Run `make docs`."
