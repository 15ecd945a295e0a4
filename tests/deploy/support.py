"""Commands that run in a process of their own, whose only connection leads to a loopback account."""

import os
import re
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from evalhouse_core.errors import UnavailableError
from evalhouse_deploy import dry_run, installer, manifest
from evalhouse_deploy.snow import find_snow

ROOT = Path(__file__).parents[2]
EVALHOUSE = [sys.executable, "-c", "from evalhouse.cli.main import main; main()"]


def snow_folder():
    """Where the Snowflake CLI is. Without one, the test is skipped."""
    try:
        return Path(find_snow()).parent
    except UnavailableError:
        pytest.skip("The Snowflake CLI is not installed")


def run(account, command, *, cwd=None, succeeds=True, variables=None, **connection):
    environment = account.environment(**connection) | (variables or {})
    environment["PATH"] = f"{snow_folder()}{os.pathsep}{environment['PATH']}"
    done = subprocess.run(command, cwd=cwd or account.folder, env=environment, capture_output=True, text=True)
    assert (done.returncode == 0) == succeeds, done.stdout[-3000:] + done.stderr[-3000:]
    return done


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```$", (ROOT / page).read_text(), re.MULTILINE | re.DOTALL)


def install(account, home="EVALHOUSE.CORE"):
    """Run the statements of a dry run. The embedded warehouse imports its handlers, so it needs no zips."""
    for _, statements in dry_run.sections(home):
        for statement in statements:
            if not statement.startswith("put "):
                account.rows(statement)


def deploy(session):
    """Deploy to the default home, sending the CLI's statements without it. Returns the steps that were announced."""

    def create_routines(*_):
        for routine in manifest.load_routines():
            session.sql(dry_run.create_routine(routine)).collect()

    said, project = [], SimpleNamespace(home=manifest.DEFAULT_HOME, connection="prod", run=create_routines)
    installer.deploy(session, project, say=said.append)
    return said
