"""The viewer as Snowsight gets it: the entity's files, and only the packages that its environment lists."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from evalhouse_deploy import snow
from evalhouse_deploy.manifest import project_root
from tests.viewer.samples import SCRIPT, Page

pytest.importorskip("streamlit")

import streamlit as st
from streamlit.testing.v1 import AppTest

from evalhouse.viewer import host

pytestmark = pytest.mark.slow

_IMPORTS = """
import builtins, sys
real, asked = builtins.__import__, set()
def watched(name, scope=None, *rest, **more):
    if (scope or {}).get("__name__", "").startswith("evalhouse"):
        asked.add(name.partition(".")[0])
    return real(name, scope, *rest, **more)
builtins.__import__ = watched
import evalhouse.viewer.navigation as main
from evalhouse.reports.rendering import render_macro
assert "text" in render_macro("parts.aside", "text")
print(main.__file__, *asked - sys.stdlib_module_names)
"""
_BROUGHT_ALONG = {
    "markupsafe": "jinja2",
    "numpy": "pandas",
    "pydantic_core": "pydantic",
    "snowflake": "snowflake-snowpark-python",
}


def test_the_entitys_files_import_nothing_that_its_environment_lacks(tmp_path):
    entity = yaml.safe_load((project_root() / "snowflake.yml").read_text())["entities"]["viewer"]
    for artifact in entity["artifacts"]:
        source = project_root() / artifact["src"]
        shutil.copytree(source, tmp_path / source.name, ignore=shutil.ignore_patterns(*artifact["ignore"]))
    assert entity["main_file"] == SCRIPT.name

    ran = subprocess.run([sys.executable, "-c", _IMPORTS], cwd=tmp_path, capture_output=True, text=True, check=True)
    file, *imported = ran.stdout.split()
    listed = {
        name.partition("=")[0]
        for name in yaml.safe_load(SCRIPT.with_name("environment.yml").read_text())["dependencies"]
    }
    bundled = {path.name for path in tmp_path.iterdir()}
    assert Path(file).is_relative_to(tmp_path)
    assert {_BROUGHT_ALONG.get(name, name) for name in imported} - bundled - listed == set()


def test_it_finds_its_home_in_the_session_that_it_is_given(sampled, monkeypatch):
    monkeypatch.setattr(host, "get_active_session", lambda: sampled.session)
    app = AppTest.from_file(str(SCRIPT), default_timeout=120).run()
    assert "after completed" in Page("".join(element.proto.body for element in app.get("html"))).text


@pytest.mark.parametrize("allowed", [False, True])
def test_it_writes_only_if_its_installer_allowed_that_and_then_as_the_viewing_user(allowed, monkeypatch):
    monkeypatch.setattr(snow, "find_snow", lambda: "snow")
    monkeypatch.setattr(snow.Project, "run", lambda *_: None)
    with snow.build_project("prod", "DB.CORE", viewer_writes=allowed) as project:
        monkeypatch.setattr(host, "__file__", str(project.folder / "client" / "evalhouse" / "viewer" / "host.py"))
        monkeypatch.setattr(st, "user", {"user_name": "VIEWING_USER"})
        assert host.SNOWSIGHT.find_writer() == ("VIEWING_USER" if allowed else None)
        monkeypatch.setattr(st, "user", {})
        assert host.SNOWSIGHT.find_writer() is None
