"""Render the macros in `templates/`. All text reaches a page through them, and they escape it."""

import json
from pathlib import Path

import jinja2
from markupsafe import Markup

from evalhouse.comparison import wording
from evalhouse.reports import charts
from evalhouse_core.record_fields import RECORD_FIELDS, FieldType
from evalhouse_core.text import replace_surrogates

_TEMPLATES = Path(__file__).parent / "templates"


def render_style(*sheets: str) -> Markup:
    """A style element with the templates' style sheet, followed by any other named sheets."""
    rules = "".join((_TEMPLATES / name).read_text(encoding="utf-8") for name in ("style.css", *sheets))
    return Markup(f"<style>{rules}</style>")


def format_value(value: object) -> str:
    """Text as it is, and any other value as indented JSON."""
    return value if isinstance(value, str) else json.dumps(value, indent=2, ensure_ascii=False, default=str)


def format_duration(seconds: float | None) -> str:
    """A time in the unit that suits it."""
    if seconds is None:
        return "-"
    return f"{format_brief(seconds * 1000)} ms" if seconds < 1 else f"{format_brief(seconds)} s"


def format_brief(value: float | None) -> str:
    """`format_figure` without trailing zeros, for a single score or the end of an axis."""
    return wording.format_figure(value) if value is None or abs(value) >= 100 else f"{value + 0.0:.3g}"


def format_share(fraction: float) -> str:
    """A percentage that reads 0% or 100% only when it is exactly that."""
    return f"{fraction:.0%}" if fraction in (0, 1) else f"{min(max(fraction, 0.001), 0.999):.1%}"


def format_status(status: str) -> str:
    """A status as it is written in a sentence."""
    return status.lower().replace("_", " ")


_environment = jinja2.Environment(
    loader=jinja2.FileSystemLoader(_TEMPLATES),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_environment.filters |= {
    "as_text": format_value,
    "brief": format_brief,
    "counted": wording.format_count,
    "duration": format_duration,
    "figure": wording.format_figure,
    "p_value": wording.format_p_value,
    "parsed": json.loads,
    "sentence": wording.describe_verdict,
    "share": format_share,
    "status_words": format_status,
}
_environment.globals |= {"charts": charts, "interval": wording.format_interval, "style": render_style}
_environment.globals["list_fields"] = [
    it.name.lower() for it in RECORD_FIELDS if it.is_shown and it.type is FieldType.LIST
]


def render_macro(name: str, *arguments: object, **options: object) -> Markup:
    """Render a macro, named as 'template.macro', such as 'comparison.changes'."""
    template, _, function = name.partition(".")
    module = _environment.get_template(f"{template}.html").module
    return Markup(replace_surrogates(getattr(module, function)(*arguments, **options)))


def render_fragment(name: str, *arguments: object, **options: object) -> Markup:
    """Render a macro inside the element that our style sheet is scoped to, for Streamlit or a notebook."""
    return render_macro("parts.scope", render_macro(name, *arguments, **options))
