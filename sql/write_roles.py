"""Write the grants at the end of roles.sql, from the list of tables and from snowflake.yml. `make docs` runs this."""

from pathlib import Path

from evalhouse_core.tables import TABLES, VIEWS
from evalhouse_deploy.manifest import load_routines

ROLES = Path(__file__).with_name("roles.sql")
MARK = "-- `make docs` writes the rest of this file.\n"
_HOME = "<% ctx.env.home %>"


def render_roles() -> str:
    """The text that roles.sql should have."""
    functions = [
        f"{routine.name}({', '.join(parameter.type.upper() for parameter in routine.signature)})"
        for routine in load_routines()
        if routine.kind == "function"
    ]
    grants = [
        *(("SELECT", "TABLE", name, "READER") for name in TABLES),
        *(("SELECT", "VIEW", name, "READER") for name in VIEWS),
        *(("USAGE", "FUNCTION", name, "READER") for name in functions),
        *((table.writes, "TABLE", name, "USER") for name, table in TABLES.items() if table.writes),
    ]
    lines = (
        f"GRANT {what} ON {kind} {_HOME}.{name} TO DATABASE ROLE {_HOME}_{role};\n" for what, kind, name, role in grants
    )
    return ROLES.read_text().partition(MARK)[0] + MARK + "".join(lines)


if __name__ == "__main__":
    ROLES.write_text(render_roles())
