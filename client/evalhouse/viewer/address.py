"""The page's address, which names all that is shown.

Clicks change a copy in the session, the page fills in its defaults, and the browser gets the result once. So each click
makes one step of the browser's history, and a quick second click builds on the first even if the browser lags.
"""

from collections.abc import Sequence

import streamlit as st

Value = str | Sequence[str] | None


def read_from_browser() -> None:
    """Begin a page. Unless a click has just changed the address, the browser's counts, as after Back or a reload."""
    if not st.session_state.get("address_moved"):
        st.session_state["address"] = {name: st.query_params.get_all(name) for name in st.query_params}
    st.session_state["address_rejected"] = []


def write_to_browser() -> None:
    """End a page."""
    if st.session_state["address"] != {name: st.query_params.get_all(name) for name in st.query_params}:
        st.query_params.from_dict(st.session_state["address"])
    st.session_state["address_moved"] = False


def get(name: str, default: str = "") -> str:
    """One value."""
    return (get_all(name) or [default])[-1]


def get_all(name: str) -> list[str]:
    """The values of a name that may be repeated."""
    return list(st.session_state["address"].get(name, []))


def fill_in(**values: Value) -> None:
    """Write down what the page shows. Empty values are left out."""
    listed = {name: [value] if isinstance(value, str) else list(value or []) for name, value in values.items()}
    st.session_state["address"] = {name: it for name, it in (st.session_state["address"] | listed).items() if any(it)}


def update(**changes: Value) -> None:
    """Change part of the address, as a click's callback. A list starts again at its first page."""
    fill_in(**{"page": None} | changes)
    st.session_state["address_moved"] = True


def go_to(**values: Value) -> None:
    """Replace all of the address but its app, as a click's callback."""
    st.session_state["address"] = {"app": get_all("app")}
    update(**values)


def reject(name: str, value: str) -> None:
    """Note a value that the page has no use for, so that the reader is told."""
    st.session_state["address_rejected"].append(f"{name} “{value:.300}”")


def list_rejected() -> list[str]:
    """What `reject` noted for this page."""
    return list(st.session_state["address_rejected"])
