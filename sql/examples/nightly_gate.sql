-- A task graph that runs an app on a golden set each night, scores it, and fails unless it is as good as a baseline.
--
-- Put the full names of your table (QUESTION, ANSWER) and your SQL function for EVALHOUSE.MY_APP.GOLDEN and
-- EVALHOUSE.MY_APP.ASK. The app 'support' needs a run 'baseline' that has the metric 'correctness'. The tasks are made
-- in the current schema, and are serverless: add WAREHOUSE = <name> to each to use a warehouse.

-- A graph cannot be changed while its root is started.
ALTER TASK IF EXISTS NIGHTLY SUSPEND;

-- The name of tonight's run, so that all steps agree on it however long they take.
CREATE TABLE IF NOT EXISTS NIGHTLY_RUN (RUN_NAME VARCHAR);
INSERT INTO NIGHTLY_RUN (RUN_NAME) SELECT NULL WHERE NOT EXISTS (SELECT 1 FROM NIGHTLY_RUN);

CREATE OR REPLACE TASK NIGHTLY SCHEDULE = 'USING CRON 0 2 * * * UTC' AS
UPDATE NIGHTLY_RUN SET RUN_NAME = 'nightly ' || CAST(SYSDATE() AS VARCHAR);

CREATE OR REPLACE TASK NIGHTLY_CREATE AFTER NIGHTLY AS
CALL EVALHOUSE.CORE.CREATE_RUN('support', 'live', (
    SELECT OBJECT_CONSTRUCT(
        'run_name', RUN_NAME,
        'label', 'nightly',
        'source_type', 'TABLE',
        'dataset_name', 'EVALHOUSE.MY_APP.GOLDEN',
        'dataset_spec', {'RECORD_ROOT.INPUT': 'QUESTION', 'RECORD_ROOT.GROUND_TRUTH_OUTPUT': 'ANSWER'}
    )
    FROM NIGHTLY_RUN
));

CREATE OR REPLACE TASK NIGHTLY_START AFTER NIGHTLY_CREATE AS
CALL EVALHOUSE.CORE.START_RUN(
    app_name => 'support', run_name => (SELECT RUN_NAME FROM NIGHTLY_RUN), app_function => 'EVALHOUSE.MY_APP.ASK'
);

CREATE OR REPLACE TASK NIGHTLY_SCORE AFTER NIGHTLY_START AS
CALL EVALHOUSE.CORE.COMPUTE_METRICS('support', (SELECT RUN_NAME FROM NIGHTLY_RUN), ['correctness'], {'max_credits': 5});

-- Any verdict but 'pass' fails this task, and so stops whatever you put after it.
CREATE OR REPLACE TASK NIGHTLY_GATE AFTER NIGHTLY_SCORE AS
CALL EVALHOUSE.CORE.CHECK_GATE(
    app_name => 'support',
    baseline => 'baseline',
    candidate => (SELECT RUN_NAME FROM NIGHTLY_RUN),
    margins => {'correctness': 0.1},
    raise_unless_pass => TRUE
);

-- Tasks are made suspended. The root is resumed last.
ALTER TASK NIGHTLY_GATE RESUME;
ALTER TASK NIGHTLY_SCORE RESUME;
ALTER TASK NIGHTLY_START RESUME;
ALTER TASK NIGHTLY_CREATE RESUME;
ALTER TASK NIGHTLY RESUME;
