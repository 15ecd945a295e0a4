"""A callable's version changes when what it does visibly changes, and only then."""

import dataclasses
import functools
import importlib
import os
import re
import runpy
import subprocess
import sys
import time

import httpx
import pytest

import evalhouse as eh
from evalhouse import source_code


def _identity(function, **more):
    spec = eh.Metric(function, name="m", selectors={"text": "output"}, **more).spec()
    return spec["source"], spec["identified"]


@pytest.fixture
def loaded(tmp_path):
    """Run some source from a new file, and give its `f`."""

    def load(source):
        path = tmp_path / f"m{len(list(tmp_path.iterdir()))}.py"
        path.write_text(source)
        return runpy.run_path(str(path))["f"]

    return load


@pytest.fixture
def team(tmp_path, monkeypatch):
    """The module `team.helpers`, in a package of the user's own."""
    (tmp_path / "team").mkdir()
    (tmp_path / "team/__init__.py").touch()
    (tmp_path / "team/helpers.py").write_text("LIMIT = 1\ndef check(text): return len(text) > LIMIT")
    monkeypatch.syspath_prepend(tmp_path)
    yield importlib.import_module("team.helpers")
    del sys.modules["team"], sys.modules["team.helpers"]


@pytest.mark.parametrize(
    "source",
    [
        "def f(text): return len(text) > %d",
        "LIMIT = %d\ndef f(text): return len(text) > LIMIT",
        "def f(text, limit=%d): return len(text) > limit",
        "def make(limit): return lambda text: len(text) > limit\nf = make(%d)",
        "import functools\ndef g(text, limit): return limit\nf = functools.partial(g, limit=%d)",
        "def helper(): return %d\ndef f(text): return helper()",
        "import functools\n@functools.cache\ndef f(text): return %d",
        "import re\nP = re.compile('%d')\ndef f(text): return bool(P.search(text))",
        "W = {'a': {%d}}\ndef f(text): return sum(len(W[c]) for c in text)",
        "class C:\n  def __init__(self, n): self.n = n\n  def __call__(self, text): return self.n\nf = C(%d)",
        "class C:\n  def n(self): return %d\n  def score(self, text): return self.n()\nf = C().score",
        "g, f = (lambda text: 0), (lambda text: %d)",
        "f, g = (lambda text: %d), (lambda text: 0)",
        "f = {'a':\n  lambda text: sum(\n  map(lambda c: %d, text))}['a']",
        "async def f(text): return %d",
    ],
)
def test_each_visible_change_makes_a_new_version(loaded, source):
    first, again, other = (_identity(loaded(source % n)) for n in (1, 1, 2))
    assert first == again
    assert first[0] != other[0]
    assert first[1]


def test_comments_names_and_layout_do_not(loaded):
    plain = loaded("def f(text): return len(text)")
    dressed = loaded('\n\ndef g(text: str) -> int:\n    """Count."""\n    return len(\n text)  # all\nf = g')
    assert _identity(plain) == _identity(dressed)


def test_the_version_is_the_same_in_every_process(tmp_path):
    (tmp_path / "m.py").write_text(
        "from evalhouse.scoring.fingerprints import fingerprint\nimport json\nWORDS = set('abcdefgh')\n"
        "print(fingerprint(lambda text: len(WORDS & set(json.loads(text))))[:2])"
    )
    printed = {
        subprocess.check_output(
            [sys.executable, tmp_path / "m.py"], env=os.environ | {"PYTHONHASHSEED": seed}, text=True
        )
        for seed in "12"
    }
    assert len(printed) == 1
    assert "True" in printed.pop()


def test_a_dataclass_and_a_library_function_can_be_read():
    @dataclasses.dataclass
    class Longer:
        limit: int

        def __call__(self, text):
            return len(re.findall(r"\w+", text)) > self.limit

    assert _identity(Longer(1)) == _identity(Longer(1)) != _identity(Longer(2))
    assert _identity(Longer(1))[1]


def test_what_cannot_be_read_is_unknown_until_it_is_given_a_version():
    client = httpx.Client()
    for function in (
        eval("lambda text: 1"),
        lambda text: client.timeout.read,
        functools.partial(lambda text, c: 1, c=client),
    ):
        assert not _identity(function)[1]
        assert _identity(function, version="1")[1]
        assert _identity(function, version="1") != _identity(function, version="2")
    assert _identity(eval("lambda text: 1")) != _identity(eval("lambda text: 2"))


def test_a_cache_that_fills_up_is_not_a_new_version():
    seen = {}

    def cached(text):
        return seen.setdefault(text, len(text))

    before = _identity(cached)
    cached("a")
    assert _identity(cached) == before
    assert not before[1]


def test_a_file_edited_after_it_was_loaded_is_unknown(loaded, tmp_path):
    function = loaded("def f(text): return 1")
    (path,) = tmp_path.iterdir()
    path.write_text("def f(text): return 22")
    os.utime(path, (time.time() + 5,) * 2)
    assert not _identity(function)[1]


@pytest.mark.parametrize(
    "source",
    [
        "def f(text):\n  import team.helpers\n  return team.helpers.LIMIT",
        "def f(text):\n  from team.helpers import LIMIT\n  return LIMIT",
        "import team.helpers as h\ndef f(text): return getattr(h, 'LI' + 'MIT')",
        "import operator, team.helpers as h\ndef f(text): return operator.attrgetter('LIMIT')(h)",
        "import team.helpers as h\ndef f(text, source=h): return source.LIMIT",
        "import team.helpers as h\ndef f(text): return h.__dict__['LIMIT']",
        "import importlib\ndef f(text): return importlib.import_module('team.helpers').LIMIT",
        "def f(text): return __import__('team').helpers.LIMIT",
        "import sys\ndef f(text): return sys.modules['team.helpers'].LIMIT",
        "LIMIT = 1\ndef f(text): return globals()['LIMIT']",
        "def f(text): return eval('1')",
        "def f(text): return len(open('limits').read())",
        "read = open\ndef f(text): return len(read('limits').read())",
        "import pathlib\nP = pathlib.Path('limits')\ndef f(text): return len(P.read_text())",
        "import os\ndef f(text): return int(os.environ['LIMIT'])",
        "from os import getenv\ndef f(text): return int(getenv('LIMIT'))",
        "from os import environ\ndef f(text): return int(environ['LIMIT'])",
        "import urllib.request\ndef f(text): return urllib.request.urlopen(text).status",
        "import httpx\ndef f(text): return httpx.get(text).status_code",
        "from yaml import safe_load\ndef f(text): return len(safe_load(text))",
        "from numpy import sqrt\ndef f(text): return sqrt(len(text))",
        "import evalhouse as eh\ndef f(text): return len(eh.connect().query(text))",
        "import tenacity\n@tenacity.retry\ndef f(text): return 1",
        "def g(): pass\ng.limit = 1\ndef f(text): return g.limit",
        "class W(list):\n  def has(self, text): return 1\nw = W()\ndef f(text): return w.has(text)",
        "import collections\nW = collections.defaultdict(lambda: 1)\ndef f(text): return W[text]",
        "class C:\n  model_limit = 1\ndef f(text): return C.model_limit",
    ],
)
def test_code_that_reaches_anything_unread_is_unknown(loaded, team, source):
    assert not _identity(loaded(source))[1]


@pytest.mark.parametrize(
    "source",
    [
        "import team.helpers\ndef f(text): return team.helpers.check(text)",
        "from team import helpers\ndef f(text): return helpers.check(text)",
        "import team.helpers\nclass C:\n  def __contains__(self, text): return team.helpers.LIMIT\n"
        "def f(text): return text in C()",
    ],
)
def test_a_helper_in_a_package_is_part_of_the_version(loaded, team, source):
    function = loaded(source)
    before = _identity(function)
    team.LIMIT = 2
    assert before[1]
    assert _identity(function)[0] != before[0]


def test_the_teams_installed_package_is_unknown(loaded, team, tmp_path, monkeypatch):
    monkeypatch.setattr(source_code, "_LIBRARY_FOLDERS", (str(tmp_path / "team"),))
    assert not _identity(loaded("from team.helpers import check\ndef f(text): return check(text)"))[1]


@pytest.mark.parametrize(
    "source",
    [
        "import evalhouse as eh\ndef f(text): raise eh.NotApplicable('why')",
        "from evalhouse import NotApplicable\ndef f(text): raise NotApplicable('why')",
        "import json, math, urllib.parse\ndef f(text): return math.log(len(json.loads(urllib.parse.unquote(text))))",
        "from collections import Counter\nlower = str.lower\ndef f(text): return len(Counter(lower(text)))",
        "import re\nfind = re.compile('a').search\ndef f(text):\n  import string\n  return bool(find(string.digits))",
        "class C:\n  @staticmethod\n  def n(): return 1\n  @property\n  def m(self): return 2\nf = lambda text: C().m",
    ],
)
def test_code_that_only_computes_is_identified(loaded, source):
    assert _identity(loaded(source))[1]
