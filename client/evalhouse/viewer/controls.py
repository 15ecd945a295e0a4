"""Widgets whose values live in the page's address, so that any view can be reloaded or sent as a link."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any
from uuid import uuid4

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from evalhouse.reports.rendering import render_fragment
from evalhouse.reports.text_changes import shorten_names
from evalhouse.viewer import address
from evalhouse.viewer.address import Value
from evalhouse_core.errors import EvalhouseError

NO_LABEL: dict[str, Any] = {"label_visibility": "collapsed"}  # Screen readers still get the label.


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
    look.setdefault("vertical_alignment", "center")
    return st.container(horizontal=True, **look)


def add_space() -> None:
    """Push the rest of a row to its right end."""
    st.html("<span></span>")


def reset_container(name: str, content: object) -> DeltaGenerator:
    """A container that is cleared whenever `content` changes, so that nothing old stays while the new is fetched.

    Streamlit replaces elements in place, one by one. So this alternates between two slots.
    """
    key = f"fresh-{name}"
    last, side = st.session_state.get(key, (content, 0))
    side = int(side ^ (last != content))
    st.session_state[key] = (content, side)
    both = st.container(gap=None)
    return [both.container() if place == side else both.html("<span></span>") for place in (0, 1)][side]


def bind(name: str, value: object, to_changes: Callable[[Any], Mapping[str, Value]]) -> dict[str, Any]:
    """The arguments that turn a widget's new value into changes of the address. Give it `value` as its default too.

    When the address moves, a new widget takes the old one's place. Setting its state would not do: one in a closed
    popover misses that, and later sends back its own value as if the user had chosen it.
    """
    keys = st.session_state.setdefault("control_keys", {})
    if st.session_state.get(keys.setdefault(name, f"control-{name}"), value) != value:
        keys[name] = f"control-{name}-{uuid4().hex}"
    key = keys[name]
    return {"key": key, "on_change": lambda: address.update(**to_changes(st.session_state[key]))}


def read_choice(name: str, options: Sequence[str], default: str | None = None) -> str:
    """The address's value if it is an option; otherwise the default, or else the first option."""
    value = address.get(name)
    if value and value not in options:
        address.reject(name, value)
        address.fill_in(**{name: None})
    return value if value and value in options else default or options[0]


def choose_one(
    label: str,
    name: str,
    options: Mapping[str, str] | Sequence[str],
    default: str | None = None,
    clears: Sequence[str] = (),
    **look: Any,
) -> str:
    """Draw a select box, and return its value. Choosing another `clears` those names from the address.

    `options` are the words for each value, or else stored names. Those come and go, so the address always names one.
    """
    labels = options if isinstance(options, Mapping) else shorten_names(options)
    value = read_choice(name, list(labels), default)
    if not isinstance(options, Mapping):
        address.fill_in(**{name: value})
    bound = bind(name, value, lambda new: {name: new, **dict.fromkeys(clears)})
    st.selectbox(label, list(labels), list(labels).index(value), format_func=labels.__getitem__, **bound, **look)
    return value


def choose_many(
    label: str, name: str, options: Sequence[str], clears: Sequence[str] = (), but: str = "", **look: Any
) -> list[str]:
    """Draw a multi-select of stored names, all `but` one, and return its values."""
    asked, labels = list(dict.fromkeys(address.get_all(name))), shorten_names(options)
    options = [option for option in options if option != but]
    for unknown in (value for value in asked if value not in options):
        address.reject(name, unknown)
    values = [value for value in asked if value in options]
    address.fill_in(**{name: values})
    bound = bind(name, values, lambda new: {name: new, **dict.fromkeys(clears)})
    st.multiselect(label, options, values, format_func=labels.__getitem__, **bound, **look)
    return values


def choose_tab(name: str, options: Mapping[str, str], *, keeps_page: bool = False) -> str:
    """Draw tabs, and return the open one. Their labels are read as Markdown, so never pass stored text."""
    value = read_choice(name, list(options))
    bound = bind(name, value, lambda new: {name: new or value, "page": address.get("page") if keeps_page else None})
    st.segmented_control(name, list(options), default=value, format_func=options.__getitem__, **bound, **NO_LABEL)
    return value


def enter_text(label: str, name: str, default: str = "", **look: Any) -> str:
    """Draw a text box, and return its text."""
    value = address.get(name, default)
    st.text_input(label, value, **bind(name, value, lambda new: {name: new}), **look)
    return value


def enter_number(label: str, name: str, default: float, lowest: float, highest: float, **look: Any) -> float:
    """Draw a box for a number of the default's type, and return it."""
    value, text = default, address.get(name)
    with suppress(ValueError):
        if lowest <= float(text) <= highest:
            value, text = type(default)(float(text)), ""
    if text:
        address.reject(name, text)
    st.number_input(label, lowest, highest, value, **bind(name, value, lambda new: {name: str(new)}), **look)
    return value


def toggle(label: str, name: str, **look: Any) -> bool:
    """Draw a switch, and return whether it is on."""
    value = address.get(name) == "yes"
    st.toggle(label, value, **bind(name, value, lambda on: {name: "yes" if on else None}), **look)
    return value


def draw_link(label: str, key: str, **changes: Value) -> None:
    """Draw a figure or a few words that lead somewhere. The label is read as Markdown, so never pass stored text."""
    st.button(label, key=f"link-{key}", type="tertiary", on_click=address.update, kwargs=changes)


class Pager:
    """The page of a list that the address names. `offset` is how many rows come before it."""

    def __init__(self, size: int) -> None:
        number = address.get("page")
        self.size, self.number = size, max(int(number[:7]), 1) if number.isdecimal() else 1
        self.offset = (self.number - 1) * size

    def draw(self, fetched: int, total: int | None, where: str = "top") -> None:
        """Draw Previous and Next. `fetched` counts rows from the page's first; more than `size` means a next page."""
        if not fetched:
            return
        last = self.offset + min(fetched, self.size)
        st.text(f"{self.offset + 1:,} to {last:,}" + ("" if total is None else f" of {total:,}"))
        if self.offset or fetched > self.size:
            for label, step, possible in (("Previous", -1, self.offset > 0), ("Next", 1, fetched > self.size)):
                to = {"page": str(self.number + step)}
                st.button(label, key=f"{label}-{where}", disabled=not possible, on_click=address.update, kwargs=to)

    def draw_below(self, fetched: int, total: int | None, if_empty: str) -> None:
        """`draw`, on a line of its own below a list; or why the list shows nothing."""
        if fetched:
            with add_row(horizontal_alignment="right"):
                self.draw(fetched, total, "bottom")
        elif self.offset:
            show("parts.aside", f"This list has no page {self.number:,}.")
            st.button("First page", on_click=address.update)
        else:
            show("parts.aside", if_empty)


def draw_open_button(key: int | str, records: Mapping[str, str], **more: Value) -> None:
    """Draw a button that opens the page of a record, or of a pair. `records` maps each run's name to a record's id."""
    more |= {"record_run": list(records), "record": list(records.values()), "page": address.get("page")}
    st.button("Open", key=f"open-{key}", width=72, on_click=address.update, kwargs=more)
