"""Every example runs, of today's docs and of the released ones.

A page's blocks run in order, in one namespace and one empty folder.
"""

import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

import evalhouse as eh
from docs import generate
from evalhouse.cli.main import main
from tests.support.cortex_agents import add_guides_agent
from tests.support.doc_examples import examples, pages

ROOT = Path(__file__).parents[1]
PAGES = pages(ROOT)
TODAY = {page.name: examples(page) for page in PAGES if examples(page)}
RELEASED = json.loads((ROOT / "tests" / "released" / "doc_examples.json").read_text())
EXAMPLES = TODAY | {f"released {name}": blocks for name, blocks in RELEASED.items() if blocks not in TODAY.values()}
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


@pytest.mark.parametrize(
    "page", [page if page in QUICK else pytest.param(page, marks=pytest.mark.slow) for page in EXAMPLES]
)
def test_examples_run(page, folder, judge, monkeypatch):
    monkeypatch.chdir(folder.parent)
    if page == "cortex-agents.md":
        with eh.connect(folder) as house:
            add_guides_agent(house)
    folder.rename(".evalhouse")
    namespace = {"__name__": "__main__"}
    try:
        for place, (language, code) in enumerate(EXAMPLES[page]):
            if language == "python":
                script = Path(f"example_{place}.py")  # An earlier block's functions keep their source.
                script.write_text(code)
                exec(compile(code, script, "exec"), namespace)
            elif language == "sql":
                run_command(["sql", "--", code])
            else:
                run_shell(code)
    finally:
        for house in [value for value in namespace.values() if isinstance(value, eh.House)]:
            house.close()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.DOTALL)
    links = re.findall(r"\]\((?!https?:|#)([^)#]+)", prose)
    assert [link for link in links if not (page.parent / link).exists()] == []


@pytest.mark.parametrize("name", generate.PAGES)
def test_generated_pages_are_current(name):
    assert (ROOT / "docs" / name).read_text() == generate.PAGES[name](), "Run `make docs`."
