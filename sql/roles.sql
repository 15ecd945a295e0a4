-- Two database roles named after the schema, such as EVALHOUSE.CORE_READER and EVALHOUSE.CORE_USER. Both see all the
-- text stored in it, so they are granted to nobody here. Snowflake gives a database role USAGE on its database.

CREATE DATABASE ROLE IF NOT EXISTS <% ctx.env.home %>_READER;
CREATE DATABASE ROLE IF NOT EXISTS <% ctx.env.home %>_USER;
GRANT DATABASE ROLE <% ctx.env.home %>_READER TO DATABASE ROLE <% ctx.env.home %>_USER;

-- A procedure runs with its caller's rights, so USAGE on one that writes lets a reader do nothing more.
GRANT USAGE ON SCHEMA <% ctx.env.home %> TO DATABASE ROLE <% ctx.env.home %>_READER;
GRANT USAGE ON ALL PROCEDURES IN SCHEMA <% ctx.env.home %> TO DATABASE ROLE <% ctx.env.home %>_READER;
GRANT READ ON STAGE <% ctx.env.home %>.CODE TO DATABASE ROLE <% ctx.env.home %>_READER;

-- Temporary tables and stages take no privilege. The connector makes a temporary file format to upload a DataFrame.
GRANT CREATE FILE FORMAT ON SCHEMA <% ctx.env.home %> TO DATABASE ROLE <% ctx.env.home %>_USER;
GRANT CREATE TASK ON SCHEMA <% ctx.env.home %> TO DATABASE ROLE <% ctx.env.home %>_USER;

-- Everything else is named, so that the wrappers, which run with their owner's rights, are left out.
-- Only the schema's owner changes MIGRATIONS and JUDGE_PRICES.
GRANT USAGE ON FUNCTION <% ctx.env.home %>.GET_APP_EVENTS(VARCHAR) TO DATABASE ROLE <% ctx.env.home %>_READER;
GRANT USAGE ON FUNCTION <% ctx.env.home %>.GET_APP_LOGS(VARCHAR) TO DATABASE ROLE <% ctx.env.home %>_READER;

-- `make docs` writes the rest of this file.
GRANT SELECT ON TABLE <% ctx.env.home %>.MIGRATIONS TO DATABASE ROLE <% ctx.env.home %>_READER;
GRANT SELECT ON TABLE <% ctx.env.home %>.SETTINGS TO DATABASE ROLE <% ctx.env.home %>_READER;
GRANT SELECT ON TABLE <% ctx.env.home %>.WRITE_LOCK TO DATABASE ROLE <% ctx.env.home %>_READER;
GRANT SELECT ON TABLE <% ctx.env.home %>.RUNS TO DATABASE ROLE <% ctx.env.home %>_READER;
GRANT SELECT ON TABLE <% ctx.env.home %>.RECORDS TO DATABASE ROLE <% ctx.env.home %>_READER;
GRANT SELECT ON TABLE <% ctx.env.home %>.RUN_METRICS TO DATABASE ROLE <% ctx.env.home %>_READER;
GRANT SELECT ON TABLE <% ctx.env.home %>.SCORES TO DATABASE ROLE <% ctx.env.home %>_READER;
GRANT SELECT ON TABLE <% ctx.env.home %>.JOBS TO DATABASE ROLE <% ctx.env.home %>_READER;
GRANT SELECT ON TABLE <% ctx.env.home %>.LOGS TO DATABASE ROLE <% ctx.env.home %>_READER;
GRANT SELECT ON TABLE <% ctx.env.home %>.METRICS TO DATABASE ROLE <% ctx.env.home %>_READER;
GRANT SELECT ON TABLE <% ctx.env.home %>.JUDGE_REPLIES TO DATABASE ROLE <% ctx.env.home %>_READER;
GRANT SELECT ON TABLE <% ctx.env.home %>.JUDGE_PRICES TO DATABASE ROLE <% ctx.env.home %>_READER;
GRANT SELECT ON TABLE <% ctx.env.home %>.SPANS TO DATABASE ROLE <% ctx.env.home %>_READER;
GRANT SELECT ON TABLE <% ctx.env.home %>.PENDING_SPANS TO DATABASE ROLE <% ctx.env.home %>_READER;
GRANT SELECT ON TABLE <% ctx.env.home %>.PLANNED_RECORDS TO DATABASE ROLE <% ctx.env.home %>_READER;
GRANT SELECT ON TABLE <% ctx.env.home %>.MONITORS TO DATABASE ROLE <% ctx.env.home %>_READER;
GRANT SELECT ON TABLE <% ctx.env.home %>.PURGES TO DATABASE ROLE <% ctx.env.home %>_READER;
GRANT SELECT ON TABLE <% ctx.env.home %>.DATASET_VERSIONS TO DATABASE ROLE <% ctx.env.home %>_READER;
GRANT SELECT ON TABLE <% ctx.env.home %>.DATASET_CASES TO DATABASE ROLE <% ctx.env.home %>_READER;
GRANT SELECT ON TABLE <% ctx.env.home %>.DELETIONS TO DATABASE ROLE <% ctx.env.home %>_READER;
GRANT SELECT ON TABLE <% ctx.env.home %>.REPLACED_METRICS TO DATABASE ROLE <% ctx.env.home %>_READER;
GRANT SELECT ON TABLE <% ctx.env.home %>.REPLACED_SCORES TO DATABASE ROLE <% ctx.env.home %>_READER;
GRANT SELECT ON TABLE <% ctx.env.home %>.APP_CODE TO DATABASE ROLE <% ctx.env.home %>_READER;
GRANT SELECT ON TABLE <% ctx.env.home %>.LABELS TO DATABASE ROLE <% ctx.env.home %>_READER;
GRANT SELECT ON TABLE <% ctx.env.home %>.PAIR_METRICS TO DATABASE ROLE <% ctx.env.home %>_READER;
GRANT SELECT ON TABLE <% ctx.env.home %>.PAIR_SCORES TO DATABASE ROLE <% ctx.env.home %>_READER;
GRANT SELECT ON TABLE <% ctx.env.home %>.PROMOTIONS TO DATABASE ROLE <% ctx.env.home %>_READER;
GRANT SELECT ON TABLE <% ctx.env.home %>.VERDICTS TO DATABASE ROLE <% ctx.env.home %>_READER;
GRANT SELECT ON VIEW <% ctx.env.home %>.RUN_RECORDS TO DATABASE ROLE <% ctx.env.home %>_READER;
GRANT SELECT ON VIEW <% ctx.env.home %>.RUN_SCORES TO DATABASE ROLE <% ctx.env.home %>_READER;
GRANT SELECT ON VIEW <% ctx.env.home %>.RUN_REPLACED_SCORES TO DATABASE ROLE <% ctx.env.home %>_READER;
GRANT SELECT ON VIEW <% ctx.env.home %>.RUN_LOGS TO DATABASE ROLE <% ctx.env.home %>_READER;
GRANT SELECT ON VIEW <% ctx.env.home %>.RUN_SPANS TO DATABASE ROLE <% ctx.env.home %>_READER;
GRANT SELECT ON VIEW <% ctx.env.home %>.METRICS_OVER_TIME TO DATABASE ROLE <% ctx.env.home %>_READER;
GRANT SELECT ON VIEW <% ctx.env.home %>.RECORD_ANSWERS TO DATABASE ROLE <% ctx.env.home %>_READER;
GRANT SELECT ON VIEW <% ctx.env.home %>.RUN_LABELS TO DATABASE ROLE <% ctx.env.home %>_READER;
GRANT SELECT ON VIEW <% ctx.env.home %>.RUN_PROMOTIONS TO DATABASE ROLE <% ctx.env.home %>_READER;
GRANT SELECT ON VIEW <% ctx.env.home %>.RUN_VERDICTS TO DATABASE ROLE <% ctx.env.home %>_READER;
GRANT USAGE ON FUNCTION <% ctx.env.home %>.INPUT_KEY(VARCHAR) TO DATABASE ROLE <% ctx.env.home %>_READER;
GRANT USAGE ON FUNCTION <% ctx.env.home %>.INPUT_KEYS(VARCHAR) TO DATABASE ROLE <% ctx.env.home %>_READER;
GRANT USAGE ON FUNCTION <% ctx.env.home %>.CONTEXT_LIST(VARCHAR) TO DATABASE ROLE <% ctx.env.home %>_READER;
GRANT USAGE ON FUNCTION <% ctx.env.home %>.READ_PATHS(VARCHAR, VARCHAR) TO DATABASE ROLE <% ctx.env.home %>_READER;
GRANT USAGE ON FUNCTION <% ctx.env.home %>.TOOL_CALL_LIST(VARCHAR) TO DATABASE ROLE <% ctx.env.home %>_READER;
GRANT USAGE ON FUNCTION <% ctx.env.home %>.JUDGE_PROMPT(VARCHAR, VARCHAR) TO DATABASE ROLE <% ctx.env.home %>_READER;
GRANT USAGE ON FUNCTION <% ctx.env.home %>.METRIC_CALLS(VARCHAR, VARCHAR) TO DATABASE ROLE <% ctx.env.home %>_READER;
GRANT USAGE ON FUNCTION <% ctx.env.home %>.METRIC_OUTCOME(VARCHAR, VARCHAR, VARCHAR) TO DATABASE ROLE <% ctx.env.home %>_READER;
GRANT USAGE ON FUNCTION <% ctx.env.home %>.GROUND_TRUTH_FIELDS(VARCHAR) TO DATABASE ROLE <% ctx.env.home %>_READER;
GRANT USAGE ON FUNCTION <% ctx.env.home %>.RECORD_FIELDS(VARCHAR) TO DATABASE ROLE <% ctx.env.home %>_READER;
GRANT USAGE ON FUNCTION <% ctx.env.home %>.RECORD_OUTLINE(VARCHAR) TO DATABASE ROLE <% ctx.env.home %>_READER;
GRANT USAGE ON FUNCTION <% ctx.env.home %>.SPAN_FIELDS(VARCHAR) TO DATABASE ROLE <% ctx.env.home %>_READER;
GRANT USAGE ON FUNCTION <% ctx.env.home %>.SCORE_FIELDS(VARCHAR, FLOAT) TO DATABASE ROLE <% ctx.env.home %>_READER;
GRANT UPDATE ON TABLE <% ctx.env.home %>.SETTINGS TO DATABASE ROLE <% ctx.env.home %>_USER;
GRANT UPDATE ON TABLE <% ctx.env.home %>.WRITE_LOCK TO DATABASE ROLE <% ctx.env.home %>_USER;
GRANT INSERT, UPDATE, DELETE ON TABLE <% ctx.env.home %>.RUNS TO DATABASE ROLE <% ctx.env.home %>_USER;
GRANT INSERT, UPDATE, DELETE ON TABLE <% ctx.env.home %>.RECORDS TO DATABASE ROLE <% ctx.env.home %>_USER;
GRANT INSERT, UPDATE, DELETE ON TABLE <% ctx.env.home %>.RUN_METRICS TO DATABASE ROLE <% ctx.env.home %>_USER;
GRANT INSERT, UPDATE, DELETE ON TABLE <% ctx.env.home %>.SCORES TO DATABASE ROLE <% ctx.env.home %>_USER;
GRANT INSERT, UPDATE, DELETE ON TABLE <% ctx.env.home %>.JOBS TO DATABASE ROLE <% ctx.env.home %>_USER;
GRANT INSERT, DELETE ON TABLE <% ctx.env.home %>.LOGS TO DATABASE ROLE <% ctx.env.home %>_USER;
GRANT INSERT, DELETE ON TABLE <% ctx.env.home %>.METRICS TO DATABASE ROLE <% ctx.env.home %>_USER;
GRANT INSERT, UPDATE, DELETE ON TABLE <% ctx.env.home %>.JUDGE_REPLIES TO DATABASE ROLE <% ctx.env.home %>_USER;
GRANT INSERT, UPDATE, DELETE ON TABLE <% ctx.env.home %>.SPANS TO DATABASE ROLE <% ctx.env.home %>_USER;
GRANT INSERT, DELETE ON TABLE <% ctx.env.home %>.PENDING_SPANS TO DATABASE ROLE <% ctx.env.home %>_USER;
GRANT INSERT, DELETE ON TABLE <% ctx.env.home %>.PLANNED_RECORDS TO DATABASE ROLE <% ctx.env.home %>_USER;
GRANT INSERT, UPDATE, DELETE ON TABLE <% ctx.env.home %>.MONITORS TO DATABASE ROLE <% ctx.env.home %>_USER;
GRANT INSERT ON TABLE <% ctx.env.home %>.PURGES TO DATABASE ROLE <% ctx.env.home %>_USER;
GRANT INSERT, UPDATE, DELETE ON TABLE <% ctx.env.home %>.DATASET_VERSIONS TO DATABASE ROLE <% ctx.env.home %>_USER;
GRANT INSERT, UPDATE, DELETE ON TABLE <% ctx.env.home %>.DATASET_CASES TO DATABASE ROLE <% ctx.env.home %>_USER;
GRANT INSERT ON TABLE <% ctx.env.home %>.DELETIONS TO DATABASE ROLE <% ctx.env.home %>_USER;
GRANT INSERT, DELETE ON TABLE <% ctx.env.home %>.REPLACED_METRICS TO DATABASE ROLE <% ctx.env.home %>_USER;
GRANT INSERT, DELETE ON TABLE <% ctx.env.home %>.REPLACED_SCORES TO DATABASE ROLE <% ctx.env.home %>_USER;
GRANT INSERT, DELETE ON TABLE <% ctx.env.home %>.APP_CODE TO DATABASE ROLE <% ctx.env.home %>_USER;
GRANT INSERT, DELETE ON TABLE <% ctx.env.home %>.LABELS TO DATABASE ROLE <% ctx.env.home %>_USER;
GRANT INSERT, DELETE ON TABLE <% ctx.env.home %>.PAIR_METRICS TO DATABASE ROLE <% ctx.env.home %>_USER;
GRANT INSERT, UPDATE, DELETE ON TABLE <% ctx.env.home %>.PAIR_SCORES TO DATABASE ROLE <% ctx.env.home %>_USER;
GRANT INSERT, UPDATE, DELETE ON TABLE <% ctx.env.home %>.PROMOTIONS TO DATABASE ROLE <% ctx.env.home %>_USER;
GRANT INSERT, DELETE ON TABLE <% ctx.env.home %>.VERDICTS TO DATABASE ROLE <% ctx.env.home %>_USER;
