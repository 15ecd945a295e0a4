"""Widgets whose values live in the page's URL, so that any view can be reloaded or sent as a link."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from evalhouse.reports.rendering import render_fragment
from evalhouse_core.errors import EvalhouseError

Value = str | Sequence[str] | None

_NO_LABEL: dict[str, Any] = {"label_visibility": "collapsed"}  # Screen readers still get the label.


def show(name: str, *arguments: object, **options: object) -> None:
    """Draw a macro of the templates."""
    st.html(str(render_fragment(name, *arguments, **options)))


@contextmanager
def show_errors() -> Iterator[None]:
    """Show a refusal in place of the rest of the block, and go on with the page."""
    try:
        yield
    except EvalhouseError as error:
        show("parts.notice", error.message, "worse")


def add_row(**look: Any) -> DeltaGenerator:
    """A container whose elements stand side by side."""
    return st.container(horizontal=True, vertical_alignment="center", **look)


def reset_container(name: str, content: object) -> DeltaGenerator:
    """A container that is cleared whenever `content` changes, so that the new content is seen from its top.

    Streamlit replaces elements in place and keeps the scroll position. So this alternates between two slots.
    """
    key = f"fresh-{name}"
    last, side = st.session_state.get(key, (content, 0))
    side = int(side ^ (last != content))
    st.session_state[key] = (content, side)
    both = st.container(gap=None)
    return [both.container() if place == side else both.html("<span></span>") for place in (0, 1)][side]


def set_url(**address: Value) -> None:
    """Replace the URL. Empty values are left out."""
    st.query_params.from_dict({name: value for name, value in address.items() if value})


def update_url(**changes: Value) -> None:
    """Change part of the URL."""
    set_url(**{name: st.query_params.get_all(name) for name in st.query_params} | changes)


def _bind_to_url(name: str, value: object, as_value: Callable[[Any], Value] = lambda value: value) -> dict[str, Any]:
    """The arguments that make a widget show `value`, and write any new value to the URL."""
    key = f"control-{name}"
    st.session_state[key] = value
    return {"key": key, "on_change": lambda: update_url(**{name: as_value(st.session_state[key]), "page": None})}


def _read_choice(name: str, options: Sequence[str], default: str | None = None) -> str:
    """The URL's value if it is an option; otherwise the default, or else the first option."""
    value = st.query_params.get(name, "")
    return value if value and value in options else default or options[0]


def choose_one(
    label: str, name: str, options: Mapping[str, str] | Sequence[str], default: str | None = None, **look: Any
) -> str:
    """Draw a select box, and return its value. `options` are the values, or the words for each value."""
    labels = options if isinstance(options, Mapping) else {value: value for value in options}
    value = _read_choice(name, list(labels), default)
    st.selectbox(label, list(labels), format_func=labels.__getitem__, **_bind_to_url(name, value), **_NO_LABEL | look)
    return value


def choose_many(label: str, name: str, options: Sequence[str], default: Sequence[str] = (), **look: Any) -> list[str]:
    """Draw a multi-select, and return its values. In the URL, an empty value means that none was chosen."""
    asked = st.query_params.get_all(name)
    values = [value for value in dict.fromkeys(asked) if value in options] or ([] if "" in asked else list(default))
    st.multiselect(label, options, **_bind_to_url(name, values, lambda values: values or [""]), **look)
    return values


def choose_tab(name: str, options: Mapping[str, str]) -> str:
    """Draw tabs, and return the open one. Their labels are read as Markdown, so never pass stored text."""
    value = _read_choice(name, list(options))
    st.segmented_control(name, list(options), format_func=options.__getitem__, **_bind_to_url(name, value), **_NO_LABEL)
    return value


def enter_text(label: str, name: str, **look: Any) -> str:
    """Draw a text box, and return its text."""
    value = st.query_params.get(name, "")
    st.text_input(label, **_bind_to_url(name, value), **_NO_LABEL, **look)
    return value


def toggle(label: str, name: str) -> bool:
    """Draw a switch, and return whether it is on."""
    value = name in st.query_params
    st.toggle(label, **_bind_to_url(name, value, lambda on: "yes" if on else None))
    return value


class Pager:
    """The page of a list that the URL names. `offset` is how many rows come before it."""

    def __init__(self, size: int) -> None:
        number = st.query_params.get("page", "")
        self.size, self.number = size, max(int(number[:7]), 1) if number.isdecimal() else 1
        self.offset = (self.number - 1) * size

    def draw(self, fetched: int, total: int | None, where: str = "top") -> None:
        """Draw Previous and Next. `fetched` counts rows from the page's first; more than `size` means a next page."""
        if fetched:
            last = self.offset + min(fetched, self.size)
            st.text(f"{self.offset + 1:,} to {last:,}" + ("" if total is None else f" of {total:,}"))
        if self.offset or fetched > self.size:
            for label, step, possible in (("Previous", -1, self.offset > 0), ("Next", 1, fetched > self.size)):
                to = {"page": str(self.number + step)}
                st.button(label, key=f"{label}-{where}", disabled=not possible, on_click=update_url, kwargs=to)

    def draw_below(self, fetched: int, total: int | None) -> None:
        """`draw`, on a line of its own below a list."""
        with add_row(horizontal_alignment="right"):
            self.draw(fetched, total, "bottom")


def draw_open_button(key: int, records: Mapping[str, str], **address: Value) -> None:
    """Draw a button that opens the record dialog. `records` maps each run's name to a record's id."""
    address |= {"record_run": list(records), "record": list(records.values())}
    st.button("Open", key=f"open-{key}", width=64, on_click=update_url, kwargs=address)
