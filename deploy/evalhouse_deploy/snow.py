"""Runs the Snowflake CLI on a copy of the project."""

import importlib.resources
import os
import shutil
import subprocess
import sysconfig
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from evalhouse_core.errors import UnavailableError, WarehouseError
from evalhouse_core.names import VIEWER_WRITES_FILE
from evalhouse_deploy.manifest import project_root

# The folder that snowflake.yml names for each package.
FOLDERS = {f"evalhouse_{folder}": folder for folder in ("core", "udfs", "procedures")} | {"evalhouse": "client"}


def find_snow() -> str:
    """The CLI that is installed beside this interpreter, or else the one on PATH."""
    found = shutil.which("snow", path=sysconfig.get_path("scripts")) or shutil.which("snow")
    if found is None:
        raise UnavailableError("Deploying needs the Snowflake CLI. Install it: pip install 'evalhouse[deploy]'.")
    return found


@dataclass(frozen=True)
class Project:
    """A folder that the CLI can build and deploy to one schema."""

    executable: str
    folder: Path
    connection: str
    home: str

    def run(self, *command: str) -> None:
        """Run a command of the CLI. Its errors and its login prompts go to the terminal; its tables do not."""
        options = [f"--connection={self.connection}", f"--env=home={self.home}", f"--project={self.folder}"]
        environment = os.environ | {"SNOWFLAKE_CLI_IGNORE_NEW_VERSION_WARNING": "true"}
        if subprocess.run([self.executable, *command, *options], stdout=subprocess.DEVNULL, env=environment).returncode:
            raise WarehouseError(
                f"`snow {' '.join(command)}` failed, for the reason above. It must be version 3.30 or later. "
                "No data was changed, and deploying again goes on from here."
            )


@contextmanager
def build_project(connection: str, home: str, *, viewer_writes: bool = False) -> Iterator[Project]:
    """Copy the installed packages to a temporary project, laid out as in the checkout, and have the CLI zip them."""
    executable = find_snow()
    with tempfile.TemporaryDirectory(prefix="evalhouse-") as name:
        folder = Path(name).resolve()
        shutil.copy(project_root() / "snowflake.yml", folder)
        for package, parent in FOLDERS.items():
            source = str(importlib.resources.files(package))
            shutil.copytree(source, folder / parent / package, ignore=shutil.ignore_patterns("__pycache__"))
        # The CLI looks for a Streamlit app's script and environment at the root.
        shutil.copytree(folder / "client" / "evalhouse" / "viewer" / "entry", folder, dirs_exist_ok=True)
        if viewer_writes:
            note = "The viewer may store labels and add records to datasets.\n"
            (folder / "client" / "evalhouse" / "viewer" / VIEWER_WRITES_FILE).write_text(note)
        project = Project(executable, folder, connection, home)
        project.run("snowpark", "build", "--skip-dependencies")
        yield project
