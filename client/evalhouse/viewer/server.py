"""Serve the viewer to the person who started it, on this machine alone."""

import secrets
import socket
import tempfile
import threading
import webbrowser
from contextlib import suppress
from pathlib import Path

import streamlit as st
import uvicorn
from streamlit import net_util
from streamlit.web import bootstrap

from evalhouse.viewer import navigation
from evalhouse.viewer.host import Host
from evalhouse.viewer.token_check import TokenCheck
from evalhouse_core.errors import UnavailableError

SCRIPT = Path(__file__).parent / "entry" / "streamlit_app.py"
_HOST = "127.0.0.1"
_PORTS = range(8501, 8601)

# These override any config.toml and environment variable.
_SETTINGS = {
    "server.address": _HOST,
    "server.allowedHosts": [_HOST, "localhost"],
    "server.baseUrlPath": "",
    "server.enableCORS": True,
    "server.enableXsrfProtection": True,
    "server.fileWatcherType": "none",
    "server.headless": True,
    "browser.serverAddress": _HOST,
    "browser.gatherUsageStats": False,
    "client.toolbarMode": "minimal",
    "client.showErrorLinks": False,
    "global.developmentMode": False,
    "runner.magicEnabled": False,
    "theme.light.primaryColor": "#2b7fd4",
    "theme.dark.primaryColor": "#2b7fd4",
}


def serve(host: Host, port: int | None, *, open_browser: bool) -> None:
    """Print the address with a new token, and serve until interrupted. With no port, take the first free one."""
    navigation.host = host
    # Streamlit would ask a public service for this machine's address whenever another origin tries to connect.
    for lookup in ("get_external_ip", "get_internal_ip"):
        setattr(net_util, lookup, lambda: None)
    with _listen(port) as listener, tempfile.TemporaryDirectory(prefix="evalhouse-") as private:
        port, token = listener.getsockname()[1], secrets.token_urlsafe(32)
        bootstrap.load_config_options(_SETTINGS | {"server.port": port})
        app = TokenCheck(st.App(SCRIPT), token, port)
        address = f"http://{_HOST}:{port}/?token={token}"
        print(f"The viewer is at {address}\nThe token admits whoever has it. Press Ctrl-C to stop.", flush=True)
        if open_browser:
            _open_browser(address, Path(private, "viewer.html"))
        with suppress(KeyboardInterrupt):
            uvicorn.Server(uvicorn.Config(app, log_level="warning", access_log=False)).run([listener])


def _listen(port: int | None) -> socket.socket:
    for free in _PORTS if port is None else [port]:
        with suppress(OSError):
            return socket.create_server((_HOST, free))
    raise UnavailableError(f"Port {port or _PORTS[0]} is not free. Name another with --port.")


def _open_browser(address: str, file: Path) -> None:
    """Open a private file that leads to the address, since every user can read a browser's command line."""
    file.write_text(f'<meta http-equiv="refresh" content="0;url={address}"><a href="{address}">Open the viewer</a>')
    threading.Thread(target=webbrowser.open, args=[file.as_uri()], daemon=True).start()
