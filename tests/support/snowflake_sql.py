"""Reads a statement as Snowflake would, with none of the embedded warehouse's code, and lists what is wrong with it."""

import logging
import re
from functools import cache
from pathlib import Path

import sqlglot
from sqlglot import exp

from evalhouse_deploy import manifest, migrations
from evalhouse_deploy.installer import ROLES

FUNCTIONS_FILE = Path(__file__).with_name("snowflake_functions.txt")
FUNCTIONS = set(re.sub("#.*", "", FUNCTIONS_FILE.read_text()).split())
_RESERVED = """
    ALL ALTER AND ANY AS BETWEEN BY CHECK COLUMN CONNECT CREATE CURRENT DELETE DISTINCT DROP ELSE EXISTS FOLLOWING FOR
    FROM GRANT GROUP HAVING ILIKE IN INCREMENT INSERT INTERSECT INTO IS LIKE MINUS NOT NULL OF ON OR ORDER QUALIFY
    REGEXP REVOKE RLIKE ROW ROWS SAMPLE SELECT SET SOME START TABLE TABLESAMPLE THEN TO TRIGGER UNION UNIQUE UPDATE
    VALUES WHENEVER WHERE WITH
"""
RESERVED = set(_RESERVED.split())
# Forms that Snowflake documents or its own tools send, and sqlfluff's grammar lacks; each with its nearest known form.
_BEYOND_SQLFLUFF = {
    r"runtime_version=([\d.]+)": r"runtime_version='\1'",
    r"\nARTIFACT_REPOSITORY= [\w.]+": "",
    r"^SHOW VERSIONS IN AGENT .*": "SHOW TABLES IN SCHEMA S",
    r"^put (file://\S+)": r"put '\1'",
    r"^DROP DATABASE ROLE IF EXISTS \w+\.": "DROP ROLE IF EXISTS ",
    r"^CREATE TEMP STAGE /\* Python:snowflake\.connector.*": "CREATE TEMPORARY STAGE S",
}
_BEFORE_A_BRACKET = RESERVED | {"CASE", "WHEN", "JOIN", "OVER", "USING", "IF", "STRING", "VARCHAR", "NUMBER", "DECIMAL"}
_OPAQUE = re.compile(r"""\$\$.*?\$\$|'(?:[^'\\]|\\.|'')*'|"[^"]*"|--[^\n]*|/\*.*?\*/""", re.DOTALL)
_CALLED = re.compile(r"(?:\b(INTO|CALL|EXISTS|FUNCTION|PROCEDURE|VIEW|TABLE)\s+)?(?<![\w.$])([A-Z_][\w$]*)\s*\(")
_QUERY = re.compile(r"[\s(]*(SELECT|WITH|INSERT|UPDATE|DELETE|MERGE|CALL|CREATE [A-Z ]*(TABLE|VIEW))\b", re.IGNORECASE)


def tree_of(sql):
    """The tree of a query, a CALL or DML; None for a statement that sqlglot does not read in full."""
    if not _QUERY.match(sql):
        return None
    sql = re.sub(r"(?i)^\s*CALL\b", "SELECT", sql).replace("SCOPED TEMPORARY", "TEMPORARY")
    sql = re.sub(r"\sIf\s+NOT\s+EXISTS", "", sql)  # Snowpark puts it after the table's name.
    tree = sqlglot.parse_one(sql, dialect="snowflake")
    return None if isinstance(tree, exp.Command) else tree


def problems_of(sql, defined=(), *, thorough=False):
    """What Snowflake would refuse. `defined` names the user's functions; `thorough` has sqlfluff read queries too."""
    try:
        tree = tree_of(sql)
    except sqlglot.errors.SqlglotError as error:
        return [f"does not parse: {error}"]
    problems = _grammar_problems(sql) if tree is None or thorough else []
    calls = _CALLED.findall(_OPAQUE.sub("''", sql).upper())
    unknown = {name for before, name in calls if not before} - FUNCTIONS - _BEFORE_A_BRACKET - set(defined)
    if tree is not None:
        unknown -= {alias.name.upper() for alias in tree.find_all(exp.TableAlias)}
        unquoted = [name for name in tree.find_all(exp.Identifier) if not name.quoted]
        # sqlglot also reads an object constant's keys, which are strings, as names.
        names = {name.name.upper() for name in unquoted if not isinstance(name.parent, exp.PropertyEQ)}
        problems += [f"uses the reserved word {name} as a name" for name in sorted(names & RESERVED)]
    problems += [f"calls {name}, which is not in {FUNCTIONS_FILE.name}" for name in sorted(unknown)]
    if (body := re.match(r"(?is)\s*CREATE [A-Z ]*FUNCTION.*?\$\$(.*)\$\$", sql)) and not re.search(
        r"(?i)LANGUAGE\s+(?!SQL)", sql
    ):
        problems += problems_of(body[1] if _QUERY.match(body[1]) else f"SELECT {body[1]}", defined, thorough=thorough)
    return problems


@cache
def _linter():
    from sqlfluff.core import FluffConfig, Linter

    logging.getLogger("sqlfluff").setLevel(logging.ERROR)
    return Linter(FluffConfig(overrides={"dialect": "snowflake", "templater": "raw"}))


def _grammar_problems(sql):
    for form, known in _BEYOND_SQLFLUFF.items():
        sql = re.sub(form, known, sql)
    return [f"does not parse: {found.desc()[:300]}" for found in _linter().parse_string(f"{sql};\n").violations]


def query_problems(tree):
    """What DuckDB does and Snowflake's documentation does not promise."""
    problems = []
    if any(
        each.args.get("order") and not each.args.get("limit") for each in tree.find_all(exp.Select) if each is not tree
    ):
        problems.append("sorts in a subquery, whose order Snowflake does not keep")
    tests = [each for each in tree.find_all(exp.In, exp.Exists) if each.key == "exists" or each.args.get("query")]
    if not all(isinstance(each.find_ancestor(exp.Where, exp.Select), exp.Where) for each in tests):
        problems.append("has an IN or EXISTS subquery outside a WHERE clause")
    if not all(each.expressions for each in tree.find_all(exp.Coalesce)):
        problems.append("gives COALESCE one argument")
    return problems


@cache
def grants():
    """What sql/roles.sql gives each role, as pairs of a privilege and an object's name."""
    given = {"READER": set(), "USER": set()}
    for statement in migrations.read_statements(ROLES):
        if found := re.fullmatch(
            r"GRANT (.+) ON (?:TABLE|VIEW|FUNCTION) \w+\.\w+\.(\w+).* TO DATABASE ROLE \S+_(\w+)", statement
        ):
            given[found[3]] |= {(privilege, found[2]) for privilege in found[1].split(", ")}
    return {"READER": given["READER"], "USER": given["READER"] | given["USER"]}


def creation_problems(sql):
    """The privilege on the schema that a CREATE takes, if the user role lacks it."""
    made = re.match(r"\s*CREATE (?:SCOPED )?(?:TEMP\w* )?(FILE FORMAT|TASK)\b", sql, re.IGNORECASE)
    if made and not re.search(rf"GRANT CREATE {made[1].upper()} ON SCHEMA .*_USER;", ROLES.read_text()):
        return [f"takes CREATE {made[1].upper()}, which sql/roles.sql does not give the USER role"]
    return []


@cache
def installed(*folders):
    """The names of the tables, views and functions that the files in these folders make."""
    text = "".join(script.read_text() for folder in folders for script in migrations.list_scripts(folder))
    return set(re.findall(r"CREATE [A-Z ]+ <% ctx.env.home %>\.(\w+)", text))


@cache
def _ours():
    return installed("migrations", "views") | {
        each.name for each in manifest.load_routines() if each.kind == "function"
    }


def privilege_problems(tree, role):
    """The privileges on our objects that a statement takes and the role lacks."""
    target = tree.this.find(exp.Table) if isinstance(tree, exp.Insert | exp.Update | exp.Delete | exp.Merge) else None
    needed = {("SELECT", table.name.upper()) for table in tree.find_all(exp.Table) if table is not target}
    needed |= {("USAGE", call.name.upper()) for call in tree.find_all(exp.Anonymous)}
    if target is not None:
        actions = [when.args["then"] for when in tree.find_all(exp.When)] if isinstance(tree, exp.Merge) else [tree]
        verbs = [action.name if isinstance(action, exp.Var) else action.key for action in actions]
        needed |= {(verb.upper(), target.name.upper()) for verb in verbs}
    lacking = sorted(each for each in needed - grants()[role] if each[1] in _ours())
    return [
        f"takes {privilege} on {name}, which sql/roles.sql does not give the {role} role" for privilege, name in lacking
    ]
