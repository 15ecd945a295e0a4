"""The command that serves the viewer."""

import getpass
import shlex
from contextlib import nullcontext
from importlib.util import find_spec
from typing import Annotated

from typer import Option

from evalhouse.cli.flags import HouseFlags
from evalhouse_core.errors import NotFoundError


def ui(
    port: Annotated[
        int | None, Option(min=1, max=65535, help="The port.", show_default="the first free one from 8501")
    ] = None,
    browser: Annotated[bool, Option(help="Open the viewer in a browser.")] = True,
    *,
    where: HouseFlags,
) -> None:
    """Browse runs, records and comparisons. Only the address that it prints, with its token, gets in."""
    if find_spec("streamlit") is None:
        raise NotFoundError('The viewer needs Streamlit. In Evalhouse\'s folder, run: pip install ".[ui]"')
    from evalhouse.viewer.host import Host
    from evalhouse.viewer.server import serve

    with where.open(create=True) as house:
        user = getpass.getuser() if house.folder else house.session.connection.user
        flags = ["--local", str(house.folder)] if house.folder else ["-c", str(where.connection), "--home", house.home]
        serve(Host(lambda: nullcontext(house), lambda: user, shlex.join(flags)), port, open_browser=browser)
