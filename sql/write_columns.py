"""Write down each table's columns, as the migrations make them: `python -m sql.write_columns`."""

import tempfile
import textwrap
from pathlib import Path

import evalhouse as eh
from evalhouse_core.names import DEFAULT_HOME
from evalhouse_core.tables import TABLES

PATH = Path(__file__).parents[1] / "procedures/evalhouse_procedures/storage/table_columns.py"
_HEAD = '"""Each table\'s columns, in order. `python -m sql.write_columns` writes this file from the migrations."""\n'


def render(house: eh.House) -> str:
    """The module's text, from an installed warehouse."""
    lines = [_HEAD, "TABLE_COLUMNS = {"]
    for table in sorted(TABLES):
        names = " ".join(house.session.table(f"{DEFAULT_HOME}.{table}").columns)
        lines += [f'    "{table}": """', *(f"        {line}" for line in textwrap.wrap(names, 112)), '    """,']
    return "\n".join([*lines, "}", ""])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, eh.connect(folder) as installed:
        PATH.write_text(render(installed))
