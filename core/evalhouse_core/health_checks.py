"""The checks of DOCTOR and of `evalhouse doctor`, and what each one finds."""

from collections.abc import Callable, Iterable
from enum import StrEnum
from typing import NamedTuple

from evalhouse_core.errors import EvalhouseError, from_sql_error

REPORT_IT = "Snowflake does not do what Evalhouse assumes (see docs/snowflake-assumptions.md). Please report this row."
_DETAIL_LENGTH = 2000


class Health(StrEnum):
    """How a check ended. A warning means that only an optional feature will not work."""

    OK = "ok"
    WARNING = "warning"
    FAILED = "failed"
    SKIPPED = "skipped"


class Finding(NamedTuple):
    """A row of the report."""

    name: str
    status: str
    detail: str
    fix: str | None = None


class Skip(Exception):
    """There is nothing to check."""


class Check(NamedTuple):
    """`run` returns what it saw, or raises. It is skipped unless all the checks in `needs` were ok."""

    name: str
    run: Callable[[], str]
    fix: str = REPORT_IT
    needs: tuple[str, ...] = ()
    severity: Health = Health.FAILED


def expect(what: str, found: object, wanted: object) -> None:
    """Fail a check on a wrong answer."""
    if found != wanted:
        raise EvalhouseError(f"{what} came out as {found!r}, not {wanted!r}.")


def run_checks(checks: Iterable[Check]) -> list[Finding]:
    """Run the checks in order."""
    findings: dict[str, Finding] = {}
    for check in checks:
        lacking = [name for name in check.needs if findings[name].status != Health.OK]
        findings[check.name] = (
            Finding(check.name, Health.SKIPPED.value, f"It needs the check {lacking[0]!r} to pass.")
            if lacking
            else _run_check(check)
        )
    return list(findings.values())


def _run_check(check: Check) -> Finding:
    try:
        return Finding(check.name, Health.OK.value, check.run())
    except Skip as reason:
        return Finding(check.name, Health.SKIPPED.value, str(reason))
    except Exception as error:  # Whatever went wrong is the finding.
        text = getattr(error, "message", None) or repr(error)
        detail = refusal.message if (refusal := from_sql_error(text)) else text
        return Finding(check.name, check.severity.value, detail[-_DETAIL_LENGTH:], check.fix)
