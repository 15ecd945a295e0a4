"""Write this folder's data files with the released code: `python -m tests.released.make_store CHECKOUT`.

CHECKOUT is a checkout of commit 9df80c6. The files hold what was released, so never write them with later code.
"""

import hashlib
import json
import lzma
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support import offline
from tests.support.doc_examples import examples, pages
from tests.support.judge_server import JudgeServer

COMMIT = "9df80c6"
HERE = Path(__file__).parent


def main(checkout):
    described = subprocess.check_output(["git", "describe", "--always", "--dirty", "--exclude=*"], cwd=checkout)
    if not described.startswith(COMMIT.encode()) or b"dirty" in described:
        sys.exit(f"{checkout} must be a clean checkout of {COMMIT}.")
    sys.path[:0] = [str(checkout / folder) for folder in ("client", "deploy", "procedures", "udfs")]
    offline.enforce()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        answers = json.dumps(write_store(checkout, folder), indent=1)
        if found := [path for path in (checkout, folder, HERE, sys.prefix) if str(path) in answers]:
            sys.exit(f"The store holds local paths: {found}.")
        (HERE / "warehouse.duckdb.xz").write_bytes(lzma.compress((folder / "store" / "warehouse.duckdb").read_bytes()))
    (HERE / "answers.json.xz").write_bytes(lzma.compress(answers.encode()))

    migrations = sorted((checkout / "sql" / "migrations").glob("*.sql"))
    digests = {path.name: hashlib.sha256(path.read_bytes()).hexdigest() for path in migrations}
    (HERE / "migrations.json").write_text(json.dumps(digests, indent=1) + "\n")
    blocks = {page.name: examples(page) for page in pages(checkout) if examples(page)}
    (HERE / "doc_examples.json").write_text(json.dumps(blocks, indent=1, ensure_ascii=False) + "\n")


def write_store(checkout, folder):
    """Make the store in `folder`/store, and return what the released code says of it."""
    import evalhouse as eh  # Only now is the checkout on the path.
    from evalhouse_deploy import dry_run
    from tests.released import history, readings

    assert Path(eh.__file__).is_relative_to(checkout)
    sys.tracebacklimit = 0  # A crash's span would hold the paths of its frames.
    with JudgeServer() as judge, eh.connect(folder / "store") as house:
        judge.reply = history.scripted_reply
        os.environ["EVALHOUSE_JUDGE_URL"] = judge.url
        history.fill(house, folder)
    del sys.tracebacklimit

    with eh.connect(folder / "store") as house:
        tables = {}
        for name in house.query("SHOW TABLES")["name"]:
            columns = house.session.table(name).columns
            tables[name] = {"columns": columns, "rows": readings.table(house, name, columns)}
        return {
            "tables": tables,
            "runs": {
                f"{app} {run}": readings.read_run(house, app, run)
                for app in readings.RUNS
                for run in readings.RUNS[app]
            },
            "comparisons": {pair[2]: readings.read_comparison(house, *pair) for pair in readings.PAIRS},
            "overview": readings.read_overview(house),
            "deployment": [statement for _, step in dry_run.sections(house.home) for statement in step],
        }


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
