-- A task that runs an app on a golden set each night, and fails unless it is as good as the release.
--
-- Put the full names of your table (QUESTION, ANSWER) and your SQL function for EVALHOUSE.MY_APP.GOLDEN and
-- EVALHOUSE.MY_APP.ASK. The task is made in the current schema, and is serverless: add WAREHOUSE = <name> to use a
-- warehouse. It may take four hours, where the default is one.

CREATE OR REPLACE TASK NIGHTLY SCHEDULE = 'USING CRON 0 2 * * * UTC' USER_TASK_TIMEOUT_MS = 14400000 AS
CALL EVALHOUSE.CORE.EVALUATE(
    app_name => 'support',
    source => {'function': 'EVALHOUSE.MY_APP.ASK', 'table': 'EVALHOUSE.MY_APP.GOLDEN'},
    against => 'released',
    margins => {'correctness': 0.1},
    options => {'label': 'nightly', 'stop_early': TRUE, 'max_credits': 5},
    raise_unless_pass => TRUE
);

-- A task is made suspended.
ALTER TASK NIGHTLY RESUME;
