"""Widgets whose values live in the page's address, so that any view can be reloaded or sent as a link."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from evalhouse.viewer.rendering import fragment
from evalhouse_core.errors import EvalhouseError

Value = str | Sequence[str] | None


def show(name: str, *arguments: object, **options: object) -> None:
    """Draw a macro of the templates."""
    st.html(str(fragment(name, *arguments, **options)))


@contextmanager
def errors_shown() -> Iterator[None]:
    """Show a refusal in place of the rest of the block, and go on with the page."""
    try:
        yield
    except EvalhouseError as error:
        show("parts.notice", error.message, "worse")


def fresh(name: str, content: object) -> DeltaGenerator:
    """A container that is emptied at once when it is to hold other content, so that this is seen from its top.

    Streamlit would leave the old content up, and the page scrolled, until the new had replaced it in place.
    """
    key = f"fresh-{name}"
    last, side = st.session_state.get(key, (content, 0))
    side = int(side ^ (last != content))
    st.session_state[key] = (content, side)
    both = st.container(gap=None)
    return [both.container() if place == side else both.html("<span></span>") for place in (0, 1)][side]


def go(**address: Value) -> None:
    """Replace the address. Empty values are left out."""
    st.query_params.from_dict({name: value for name, value in address.items() if value})


def change(**changes: Value) -> None:
    """Change part of the address."""
    go(**{name: st.query_params.get_all(name) for name in st.query_params} | changes)


def _bound(name: str, value: object, as_value: Callable[[Any], Value] = lambda value: value) -> dict[str, Any]:
    """A widget's arguments that make it show `value`, and write a new one to the address."""
    key = f"control-{name}"
    st.session_state[key] = value
    return {"key": key, "on_change": lambda: change(**{name: as_value(st.session_state[key]), "page": None})}


def chosen(name: str, options: Sequence[str], default: str | None = None) -> str:
    """The address's value if it is an option; otherwise the default, or else the first option."""
    value = st.query_params.get(name, "")
    return value if value and value in options else default or options[0]


def choice(label: str, name: str, options: Mapping[str, str], default: str | None = None, **look: Any) -> str:
    """One of `options`, which gives each value its words."""
    value = chosen(name, list(options), default)
    st.selectbox(label, list(options), format_func=options.__getitem__, **_bound(name, value), **look)
    return value


def choices(label: str, name: str, options: Sequence[str], default: Sequence[str] = (), **look: Any) -> list[str]:
    """Any number of `options`. In the address, an empty value says that none was chosen."""
    asked = st.query_params.get_all(name)
    values = [value for value in dict.fromkeys(asked) if value in options] or ([] if "" in asked else list(default))
    st.multiselect(label, options, **_bound(name, values, lambda values: values or [""]), **look)
    return values


def tabs(name: str, options: Mapping[str, str]) -> str:
    """One of a few views. Their words are read as Markdown, so they must be our own."""
    value = chosen(name, list(options))
    words = options.__getitem__
    st.segmented_control(name, list(options), format_func=words, label_visibility="collapsed", **_bound(name, value))
    return value


def typed(label: str, name: str, **look: Any) -> str:
    """A line of text."""
    value = st.query_params.get(name, "")
    st.text_input(label, **_bound(name, value), **look)
    return value


def switch(label: str, name: str) -> bool:
    """On or off."""
    value = name in st.query_params
    st.toggle(label, **_bound(name, value, lambda on: "yes" if on else None))
    return value


def page_offset(size: int) -> int:
    """How many rows come before the page that the address names."""
    number = st.query_params.get("page", "")
    return (max(int(number[:7]), 1) - 1) * size if number.isdecimal() else 0


def pager(size: int, fetched: int, total: int | None, where: str = "top") -> None:
    """Previous and Next, in a row. `fetched` counts rows from the page's first; more than `size` means a next page."""
    offset = page_offset(size)
    if fetched:
        st.text(f"{offset + 1:,} to {offset + min(fetched, size):,}" + ("" if total is None else f" of {total:,}"))
    if offset or fetched > size:
        for label, step, possible in (("Previous", -1, offset > 0), ("Next", 1, fetched > size)):
            to = {"page": str(offset // size + 1 + step)}
            st.button(label, key=f"{label}-{where}", disabled=not possible, on_click=change, kwargs=to)


def last_pager(size: int, fetched: int, total: int | None) -> None:
    """`pager`, on a line of its own below a list."""
    with st.container(horizontal=True, horizontal_alignment="right", vertical_alignment="center"):
        pager(size, fetched, total, "bottom")


def open_button(key: int, records: Mapping[str, str], **address: Value) -> None:
    """A button that opens records, given by their runs' names, over the page."""
    address |= {"record_run": list(records), "record": list(records.values())}
    st.button("Open", key=f"open-{key}", width=64, on_click=change, kwargs=address)
