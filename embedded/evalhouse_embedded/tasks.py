"""CREATE, ALTER, DROP and EXECUTE TASK. A schedule is stored but never fires."""

from dataclasses import replace
from datetime import UTC, datetime

from snowflake.snowpark.exceptions import SnowparkSQLException

from evalhouse_embedded.catalogue import Entry
from evalhouse_embedded.definitions import Head
from evalhouse_embedded.engine import Engine
from evalhouse_embedded.failures import missing, not_covered, sql_error
from evalhouse_embedded.names import Name
from evalhouse_embedded.results import Result
from evalhouse_embedded.scheduler import TaskRun
from evalhouse_embedded.syntax import Statement


def create(engine: Engine, head: Head, statement: Statement) -> Result:
    name = head.new_name(engine)
    options = statement.options("AFTER", "WHEN", "AS")
    after = []
    while statement.accept("AFTER", ","):
        after.append(_task(engine, engine.qualify([*name[: 3 - len(parts := statement.name())], *parts])))
    options |= statement.options("WHEN", "AS")
    if statement.peek() == "WHEN" or "FINALIZE" in options:
        raise not_covered("a task's WHEN condition or finalizer")
    if after and "SCHEDULE" in options:
        raise sql_error(f"Task {name.name} cannot have both a schedule and a predecessor.", 91406)
    for predecessor in after:
        _require_suspended_root(engine, predecessor)
    statement.expect("AS")
    options |= {
        "STATE": "suspended",
        "AFTER": "\n".join(str(each.name) for each in after),
        "CREATED": _now().isoformat(),
    }
    task = Entry("TASK", name, body=statement.text(statement.until()), options=options)
    if head.keeps(engine, task):
        return head.already_there()
    engine.catalogue.change(put=[task])
    return head.created()


def alter(engine: Engine, head: Head, statement: Statement) -> Result:
    name = engine.qualify(head.parts)
    if not (found := engine.catalogue.find("TASK", name)):
        return head.not_there(name)
    [task] = found
    action = statement.accept("RESUME", "SUSPEND", "SET")
    if not action:
        raise not_covered("this form of ALTER TASK")
    if action == "RESUME" and not (task.options["AFTER"] or "SCHEDULE" in task.options):
        raise sql_error(f"Task {name} should have a SCHEDULE, AFTER, FINALIZE or WHEN to be resumed.", 91404)
    if action == "SET" or task.options["AFTER"]:
        _require_suspended_root(engine, task)
    changes = statement.options() if action == "SET" else {"STATE": "started" if action == "RESUME" else "suspended"}
    engine.catalogue.change(put=[replace(task, options=task.options | changes)])
    return Result.status()


def drop(engine: Engine, head: Head, _: Statement) -> Result:
    name = engine.qualify(head.parts)
    if not (found := engine.catalogue.find("TASK", name)):
        return head.not_there(name)
    engine.catalogue.change(drop=found)
    return head.dropped()


def execute(engine: Engine, statement: Statement) -> Result:
    statement.expect("EXECUTE TASK")
    engine.require_writable("EXECUTE TASK")
    task = _task(engine, engine.qualify(statement.name()))
    if not statement.done:
        raise not_covered("options of EXECUTE TASK")
    if task.options["AFTER"]:
        raise sql_error(f"Execute task cannot be called on non-root task {task.name}.", 91083)
    worker = engine.warehouse.scheduler.request(task.name, lambda: _run_graph(engine, task))
    engine.task_workers = {each for each in engine.task_workers if each.is_alive()} | {worker}
    return Result.status(f"Task {task.name.name} is scheduled to run immediately.")


def predecessors(task: Entry) -> list[str]:
    return task.options["AFTER"].splitlines()


def _task(engine: Engine, name: Name) -> Entry:
    if not (found := engine.catalogue.find("TASK", name)):
        raise missing("Task", name)
    return found[0]


def _require_suspended_root(engine: Engine, task: Entry) -> None:
    if not predecessors(task) and task.options["STATE"] == "started":
        raise sql_error(
            f"Unable to update graph with root task {task.name} since that root task is not suspended.", 91421
        )
    for each in engine.catalogue.all("TASK"):
        if str(each.name) in predecessors(task):
            _require_suspended_root(engine, each)


def _run_graph(engine: Engine, root: Entry) -> None:
    """Run a task, and then each resumed task whose predecessors have all succeeded."""
    waiting = [
        each for each in engine.catalogue.all("TASK") if predecessors(each) and each.options["STATE"] == "started"
    ]
    ready, succeeded = [root], set()
    while ready:
        succeeded |= {str(task.name) for task in ready if _run(engine, task)}
        ready = [task for task in waiting if succeeded.issuperset(predecessors(task))]
        waiting = [task for task in waiting if task not in ready]


def _run(engine: Engine, task: Entry) -> bool:
    run = TaskRun(task.name, task.body, _now())
    engine.warehouse.scheduler.history.append(run)
    with type(engine.session)(engine.warehouse.folder, task.name.database, task.name.schema) as session:
        try:
            session.sql(task.body).collect()
        except (SnowparkSQLException, KeyboardInterrupt) as error:
            run.error = str(error)
        session.engine.task_workers = set()  # A task does not wait for those that it starts.
    run.state, run.completed = "SUCCEEDED" if run.error is None else "FAILED", _now()
    return run.error is None


def _now() -> datetime:
    return datetime.now(UTC)
