"""Opens a folder as an embedded warehouse, and installs Evalhouse in it."""

from evalhouse_deploy.embedded.folder_setup import install, open_warehouse
from evalhouse_embedded.connector.cursor import Sent
from evalhouse_embedded.connector.embedded_session import EmbeddedSession, observe, wait_for_tasks

__all__ = ["EmbeddedSession", "Sent", "install", "observe", "open_warehouse", "wait_for_tasks"]
