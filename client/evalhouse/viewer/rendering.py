"""The one way in which text reaches a page: through a template that escapes it."""

import json
from pathlib import Path

import jinja2
from markupsafe import Markup

from evalhouse.comparison import wording
from evalhouse.viewer import charts
from evalhouse_core.text import replace_surrogates

_TEMPLATES = Path(__file__).parent / "templates"


def style(*sheets: str) -> Markup:
    """A style element with the sheet that the templates need, and any others."""
    rules = "".join((_TEMPLATES / name).read_text(encoding="utf-8") for name in ("style.css", *sheets))
    return Markup(f"<style>{rules}</style>")


def as_text(value: object) -> str:
    """Text as it is, and any other value as indented JSON."""
    return value if isinstance(value, str) else json.dumps(value, indent=2, ensure_ascii=False, default=str)


def counted(count: int, noun: str) -> str:
    """Such as '1 record' or '1,200 records'."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def duration(seconds: float | None) -> str:
    """A time in the unit that suits it."""
    if seconds is None:
        return "-"
    return f"{brief(seconds * 1000)} ms" if seconds < 1 else f"{brief(seconds)} s"


def brief(value: float | None) -> str:
    """`wording.figure` without trailing zeros, for a single score or the end of an axis."""
    return wording.figure(value) if value is None or abs(value) >= 100 else f"{value + 0.0:.3g}"


def share(fraction: float) -> str:
    """A percentage that reads 0% or 100% only when it is exactly that."""
    return f"{fraction:.0%}" if fraction in (0, 1) else f"{min(max(fraction, 0.001), 0.999):.1%}"


def status_words(status: str) -> str:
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
    function.__name__: function for function in (as_text, brief, counted, duration, share, status_words)
} | {"figure": wording.figure, "sentence": wording.sentence, "parsed": json.loads}
_environment.globals |= {"charts": charts, "interval": wording.interval, "style": style}


def macro(name: str, *arguments: object, **options: object) -> Markup:
    """What a macro draws. `name` is its template and its own name, such as 'comparison.changes'."""
    template, _, function = name.partition(".")
    module = _environment.get_template(f"{template}.html").module
    return Markup(replace_surrogates(getattr(module, function)(*arguments, **options)))


def fragment(name: str, *arguments: object, **options: object) -> Markup:
    """`macro`, in the element that `style` applies to, for a page that is not ours."""
    return macro("parts.scope", macro(name, *arguments, **options))
