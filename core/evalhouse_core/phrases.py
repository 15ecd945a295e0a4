"""Counts, figures and levels as every message writes them."""


def choose_form(count: float, singular: str, plural: str) -> str:
    """The word that agrees with a count, such as "has" or "have"."""
    return singular if round(count) == 1 else plural


def format_count(count: float, noun: str) -> str:
    """Such as '1 record' or '1,200 records'."""
    return f"{count:,.0f} {choose_form(count, noun, noun + 's')}"


def format_figure(value: float | None, sign: str = "") -> str:
    """A number to three significant digits, or whole when it is large; a dash for none. Zero has no sign."""
    if value is None:
        return "-"
    return format(value, f"{sign},.0f" if 99.95 <= abs(value) < 1e12 else f"{sign}#.3g") if value else "0"


def format_interval(lower: float | None, upper: float | None, sign: str = "+") -> str:
    """An interval, such as "-0.457 to +0.133". With `sign=""`, positive ends have no plus sign."""
    return "-" if lower is None else f"{format_figure(lower, sign)} to {format_figure(upper, sign)}"


def format_share_change(share: float) -> str:
    """A relative change, such as "+25.0%". One that rounds to zero has no sign."""
    return f"{share:+.1%}" if round(share, 3) else "0.0%"


def format_level(confidence: float) -> str:
    """A confidence level, such as "95%". One with many decimals is cut to two digits of its distance from 100%."""
    percent = round(confidence * 100, 10)
    if percent != round(percent, 2):
        percent = 100 - float(f"{100 - percent:.2g}")
    return f"{percent:.12g}%"
