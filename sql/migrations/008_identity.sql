-- What was held equal: which call scored a metric, the results that were replaced, and the code that answered.

-- The call of SCORE_RUNS from which all of the metric's results come. It is kept only for code that cannot be read.
ALTER TABLE <% ctx.env.home %>.RUN_METRICS ADD COLUMN IF NOT EXISTS CALL_ID VARCHAR;
-- The id that the results had in REPLACED_METRICS, if they were restored from there.
ALTER TABLE <% ctx.env.home %>.RUN_METRICS ADD COLUMN IF NOT EXISTS SCORE_SET VARCHAR;

-- Rows that RUN_METRICS had. Key: RUN_ID, METRIC, SCORE_SET.
CREATE TABLE IF NOT EXISTS <% ctx.env.home %>.REPLACED_METRICS (
    RUN_ID VARCHAR NOT NULL,
    METRIC VARCHAR NOT NULL,
    SCORE_SET VARCHAR NOT NULL,        -- tells apart the results of one version that was replaced more than once
    REPLACED_AT TIMESTAMP_NTZ NOT NULL,
    VERSION VARCHAR NOT NULL,
    SCOPE VARCHAR NOT NULL,
    KIND VARCHAR NOT NULL,
    PARTITION_TYPE VARCHAR NOT NULL,
    HIGHER_IS_BETTER BOOLEAN,
    MIN_SCORE FLOAT,
    MAX_SCORE FLOAT,
    IDENTIFIED BOOLEAN NOT NULL,
    DEFINITION VARCHAR NOT NULL,
    CALL_ID VARCHAR
);

-- Rows that SCORES had. Key: RUN_ID, METRIC, SCORE_SET, RECORD_ID.
CREATE TABLE IF NOT EXISTS <% ctx.env.home %>.REPLACED_SCORES (
    RUN_ID VARCHAR NOT NULL,
    METRIC VARCHAR NOT NULL,
    SCORE_SET VARCHAR NOT NULL,
    RECORD_ID VARCHAR NOT NULL,
    VERSION VARCHAR NOT NULL,
    CONTENT_HASH VARCHAR NOT NULL,
    STATUS VARCHAR NOT NULL,
    SCORE FLOAT,
    EXPLANATION VARCHAR,
    DETAILS VARCHAR,
    REPLY_KEY VARCHAR
);

-- The code that a run has called. It has a later row only if it was resumed with other code. Key: RUN_ID, STARTED_AT.
CREATE TABLE IF NOT EXISTS <% ctx.env.home %>.APP_CODE (
    RUN_ID VARCHAR NOT NULL,
    STARTED_AT TIMESTAMP_NTZ NOT NULL,
    CODE VARCHAR NOT NULL,             -- JSON: a digest of each part, and the git commit or the function's definition
    ANSWERS_KEPT BIGINT NOT NULL       -- how many answers the run had from earlier code
);

INSERT INTO <% ctx.env.home %>.MIGRATIONS (VERSION, APPLIED_AT)
SELECT 8, SYSDATE() WHERE NOT EXISTS (SELECT 1 FROM <% ctx.env.home %>.MIGRATIONS WHERE VERSION = 8);
