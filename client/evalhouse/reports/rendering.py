"""Render the macros in `templates/`. All text reaches a page through them, and they escape it."""

import json
import re
from decimal import Decimal
from pathlib import Path

import jinja2
from markupsafe import Markup

from evalhouse.comparison.wording import format_p_value, format_share, format_status
from evalhouse.reports import charts, text_changes
from evalhouse_core.phrases import format_count, format_figure, format_interval, format_level
from evalhouse_core.record_fields import RECORD_FIELDS, FieldType
from evalhouse_core.run_params import encode_params, format_params
from evalhouse_core.text import replace_surrogates

_TEMPLATES = Path(__file__).parent / "templates"
_LONGEST_LINE = 100


def render_style(*sheets: str) -> Markup:
    """A style element with the templates' style sheet, followed by any other named sheets."""
    rules = "".join((_TEMPLATES / name).read_text(encoding="utf-8") for name in ("style.css", *sheets))
    return Markup(f"<style>{rules}</style>")


def format_value(value: object) -> str:
    """Text as it is, and any other value as JSON, which is indented if it is long."""
    if isinstance(value, str):
        return value
    line = json.dumps(value, ensure_ascii=False, default=str)
    return line if len(line) <= _LONGEST_LINE else json.dumps(value, indent=2, ensure_ascii=False, default=str)


def spell_out(text: str) -> str:
    """One of our own figures or sentences, with 0.0000545 in place of 5.45e-05."""
    return re.sub(r"(?<![\w.])\d(\.\d+)?e-0\d\b", lambda found: f"{Decimal(found[0]):f}", text)


def format_cost(cost: float, currency: str | None) -> str:
    """A record's mean cost, or a thousand records' if that is easier to read."""
    amount, per = (cost * 1000, "for 1,000 records") if 0 < cost < 0.01 else (cost, "a record")
    return " ".join(filter(None, [format_brief(amount), currency, per]))


def format_duration(seconds: float | None) -> str:
    """A time in the unit that suits it."""
    if seconds is None:
        return "-"
    return f"{format_brief(seconds * 1000)} ms" if seconds < 1 else f"{format_brief(seconds)} s"


def format_brief(value: float | None) -> str:
    """`format_figure` without trailing zeros, for a single score or the end of an axis."""
    return format_figure(value) if value is None or abs(value) >= 100 else spell_out(f"{value + 0.0:.3g}")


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
    "counted": format_count,
    "duration": format_duration,
    "cost": format_cost,
    "figure": lambda *arguments: spell_out(format_figure(*arguments)),
    "level": format_level,
    "p_value": format_p_value,
    "params": format_params,
    "parsed": json.loads,
    "shortened_params": lambda params: json.loads(encode_params(params) or "{}"),
    "spelt_out": spell_out,
    "share": format_share,
    "status_words": format_status,
}
_environment.globals |= {
    "charts": charts,
    "interval": lambda *ends: spell_out(format_interval(*ends)),
    "style": render_style,
    "text_changes": text_changes,
}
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
