"""Serve the viewer to this machine alone."""

from pathlib import Path

from streamlit import net_util
from streamlit.web import bootstrap

from evalhouse.viewer import navigation
from evalhouse.viewer.cached_reader import Opener

SCRIPT = Path(__file__).parent / "entry" / "streamlit_app.py"

# These override any config.toml and environment variable: the viewer has no login, and shows every stored text.
_SETTINGS = {
    "server.address": "127.0.0.1",
    "server.allowedHosts": ["127.0.0.1", "localhost"],
    "server.enableCORS": True,
    "server.enableXsrfProtection": True,
    "server.fileWatcherType": "none",
    "browser.serverAddress": "127.0.0.1",
    "browser.gatherUsageStats": False,
    "client.toolbarMode": "minimal",
    "client.showErrorLinks": False,
    "global.developmentMode": False,
    "runner.magicEnabled": False,
    "theme.light.primaryColor": "#2b7fd4",
    "theme.dark.primaryColor": "#2b7fd4",
}


def serve(opener: Opener, port: int | None, *, open_browser: bool) -> None:
    """Serve until interrupted. With no port, Streamlit takes the first free one from 8501."""
    navigation.opener = opener
    # Streamlit would ask a public service for this machine's address whenever another origin tries to connect.
    for lookup in ("get_external_ip", "get_internal_ip"):
        setattr(net_util, lookup, lambda: None)
    settings = _SETTINGS | {"server.port": port, "server.headless": not open_browser}
    bootstrap.load_config_options(settings)
    bootstrap.run(str(SCRIPT), False, [], settings)
