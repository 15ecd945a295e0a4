"""No command lets stored text give orders to a terminal."""

import logging
import os
import pty
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

import evalhouse as eh
from evalhouse.cli.main import main
from tests.comparison.support import scored_run

ORDERS = "\x1b]0;title\x07\x9b2J"


@pytest.fixture
def folder(folder):
    with eh.connect(folder) as house:
        scored_run(house, "old", {"acc": [1] * 4})
        scored_run(house, "new", {"acc": [0] * 4}, columns={"output": f"{ORDERS}Wrong."})
    return folder


def show_on_terminal(folder, monkeypatch, arguments):
    """What a command writes to a terminal, which `TTY` among the arguments also names."""
    screen, device = pty.openpty()

    def read():
        shown = b""
        with suppress(OSError):
            while part := os.read(screen, 65536):
                shown += part
        return shown.decode()

    with ThreadPoolExecutor(1) as pool, open(screen, "rb"):
        shown = pool.submit(read)
        with open(device, "w", encoding="utf-8") as terminal, monkeypatch.context() as patch:
            patch.setattr(sys, "stdout", terminal)
            with pytest.raises(SystemExit):
                main([*(os.ttyname(device) if it == "TTY" else it for it in arguments), "--local", str(folder)])
        return shown.result()


def test_escape_sequences_reach_a_pipe_but_no_terminal(folder, cli, monkeypatch):
    runs, query = ["app", "old", "new"], ["sql", "SELECT OUTPUT FROM RUN_RECORDS"]
    export = ["export", *runs, "--include-text"]

    for arguments in (export, [*export, "TTY"], ["report", *runs, "TTY"], ["compare", *runs], query):
        shown = show_on_terminal(folder, monkeypatch, arguments)
        assert "Wrong." in shown, arguments
        assert not any(order in shown for order in ("\x1b]", "\x07", "\x9b")), arguments
    assert f"{ORDERS}Wrong." in cli(*export).out


def test_logs_and_tracebacks_are_printable(cli, monkeypatch):
    def fail(*_, **__):
        logging.getLogger("evalhouse").warning("Logged %s", ORDERS)
        raise RuntimeError(ORDERS)

    monkeypatch.setattr(eh.House, "frame", fail)

    shown = cli("runs").err

    assert shown.count("\ufffd]0;title\ufffd\ufffd2J") == 2
