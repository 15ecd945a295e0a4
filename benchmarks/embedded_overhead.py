"""The embedded warehouse's fixed costs: installing, reopening, and one statement of each kind."""

import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

from benchmarks.workload import print_table
from evalhouse_deploy.embedded import open_warehouse


def timed(label: str, action: Callable[[int], object], times: int) -> tuple[str, str, str]:
    wall, cpu = [], []
    for number in range(times):
        started, used = time.perf_counter(), time.process_time()
        action(number)
        wall.append(time.perf_counter() - started)
        cpu.append(time.process_time() - used)
    return label, f"{median(wall) * 1000:.1f} ms", f"{median(cpu) * 1000:.1f} ms"


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        rows = [
            timed("Install in a new folder and close", lambda n: open_warehouse(folder / str(n)).close(), 5),
            timed("Reopen and close", lambda _: open_warehouse(folder / "0").close(), 15),
        ]
        with open_warehouse(folder / "0") as session:
            cursor = session.connection.cursor()
            select = "SELECT * FROM RUNS WHERE RUN_ID = '{:032x}'"
            statements = {
                "A query not seen before": "SELECT * FROM RUNS WHERE RUN_NAME = 'run {}'",
                "The same query with another id": select,
                "`INSERT` of one row": "INSERT INTO LOGS SELECT '{:032x}', SYSDATE(), 'INFO', 'text'",
                "`UPDATE` of one row": "UPDATE LOGS SET SEVERITY = 'WARN' WHERE RUN_ID = '{:032x}'",
            }
            for label, sql in statements.items():
                rows.append(timed(label, lambda n, sql=sql: cursor.execute(sql.format(n)).fetchall(), 100))  # type: ignore[misc]
            rows.append(timed("A describe with another id", lambda n: cursor.describe(select.format(n)), 100))
    print_table(["Median", "Wall time", "CPU time"], rows)


if __name__ == "__main__":
    main()
