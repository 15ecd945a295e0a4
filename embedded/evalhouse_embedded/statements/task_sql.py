"""CREATE, ALTER, DROP and EXECUTE TASK. A schedule is stored but never fires."""

from dataclasses import replace
from datetime import UTC, datetime

from snowflake.snowpark.exceptions import SnowparkSQLException

from evalhouse_embedded.database.object_catalogue import Entry
from evalhouse_embedded.database.result_sets import Result
from evalhouse_embedded.database.task_scheduler import TaskRun
from evalhouse_embedded.dialect.identifiers import Name
from evalhouse_embedded.dialect.sql_errors import missing_error, sql_error, unsupported_error
from evalhouse_embedded.dialect.syntax import Statement
from evalhouse_embedded.execution.engine import Engine
from evalhouse_embedded.statements.ddl_head import DdlHead


def create(engine: Engine, head: DdlHead, statement: Statement) -> Result:
    name = engine.qualify_new(head.parts)
    options = statement.take_options("AFTER", "WHEN", "AS")
    after = []
    while statement.accept("AFTER", ","):
        after.append(_find_task(engine, engine.qualify([*name[: 3 - len(parts := statement.take_name())], *parts])))
    options |= statement.take_options("WHEN", "AS")
    if statement.peek() == "WHEN" or "FINALIZE" in options:
        raise unsupported_error("a task's WHEN condition or finalizer")
    if after and "SCHEDULE" in options:
        raise sql_error(f"Task {name.name} cannot have both a schedule and a predecessor.", 91406)
    for predecessor in after:
        _require_suspended_root(engine, predecessor)
    statement.expect("AS")
    options |= {"STATE": "suspended", "AFTER": "\n".join(str(each.name) for each in after)}
    task = Entry("TASK", name, body=statement.take_text(), options=options)
    if head.keeps(engine, task):
        return head.report_existing()
    engine.catalogue.change(put=[task])
    return head.report_created()


def alter(engine: Engine, head: DdlHead, statement: Statement) -> Result:
    name = engine.qualify(head.parts)
    if not (found := engine.catalogue.find("TASK", name)):
        return head.report_missing(name)
    [task] = found
    action = statement.accept("RESUME", "SUSPEND", "SET")
    if not action:
        raise unsupported_error("this form of ALTER TASK")
    if action == "RESUME" and not (task.options["AFTER"] or "SCHEDULE" in task.options):
        raise sql_error(f"Task {name} should have a SCHEDULE, AFTER, FINALIZE or WHEN to be resumed.", 91404)
    if action == "SET" or task.options["AFTER"]:
        _require_suspended_root(engine, task)
    changes = (
        statement.take_options() if action == "SET" else {"STATE": "started" if action == "RESUME" else "suspended"}
    )
    engine.catalogue.change(put=[replace(task, options=task.options | changes)])
    return Result.status()


def execute(engine: Engine, statement: Statement) -> Result:
    engine.require_writable("EXECUTE TASK")
    task = _find_task(engine, engine.qualify(statement.take_name()))
    if not statement.done:
        raise unsupported_error("options of EXECUTE TASK")
    if task.options["AFTER"]:
        raise sql_error(f"Execute task cannot be called on non-root task {task.name}.", 91083)
    worker = engine.warehouse.scheduler.request(task.name, lambda: _run_graph(engine, task))
    engine.task_workers = {each for each in engine.task_workers if not each.done()} | {worker}
    return Result.status(f"Task {task.name.name} is scheduled to run immediately.")


def list_predecessors(task: Entry) -> list[str]:
    return task.options["AFTER"].splitlines()


def _find_task(engine: Engine, name: Name) -> Entry:
    if not (found := engine.catalogue.find("TASK", name)):
        raise missing_error("Task", name)
    return found[0]


def _require_suspended_root(engine: Engine, task: Entry) -> None:
    if not list_predecessors(task) and task.options["STATE"] == "started":
        message = f"Unable to update graph with root task {task.name} since that root task is not suspended."
        raise sql_error(message, 91421)
    for each in engine.catalogue.all("TASK"):
        if str(each.name) in list_predecessors(task):
            _require_suspended_root(engine, each)


def _run_graph(engine: Engine, root: Entry) -> None:
    """Run a task, and then each resumed task whose predecessors have all succeeded."""
    resumed = [task for task in engine.catalogue.all("TASK") if task.options["STATE"] == "started"]
    waiting = [task for task in resumed if list_predecessors(task)]
    ready, succeeded = [root], set()
    while ready:
        succeeded |= {str(task.name) for task in ready if _run(engine, task)}
        ready = [task for task in waiting if succeeded.issuperset(list_predecessors(task))]
        waiting = [task for task in waiting if task not in ready]


def _run(engine: Engine, task: Entry) -> bool:
    run = TaskRun(task.name, task.body, datetime.now(UTC))
    engine.warehouse.scheduler.history.append(run)
    try:
        engine.run_task(task)
    except (SnowparkSQLException, KeyboardInterrupt) as error:
        run.error = str(error)
    run.state, run.completed = "SUCCEEDED" if run.error is None else "FAILED", datetime.now(UTC)
    return run.error is None
