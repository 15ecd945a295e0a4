-- Runs, their records and their scores. Times are UTC. Snowflake enforces no keys, so none is declared:
-- writers keep each table's key unique by holding the row in WRITE_LOCK.

CREATE TABLE IF NOT EXISTS <% ctx.env.home %>.WRITE_LOCK (TAKEN_AT TIMESTAMP_NTZ);

INSERT INTO <% ctx.env.home %>.WRITE_LOCK (TAKEN_AT)
SELECT NULL WHERE NOT EXISTS (SELECT 1 FROM <% ctx.env.home %>.WRITE_LOCK);

-- Key: NAME.
CREATE TABLE IF NOT EXISTS <% ctx.env.home %>.SETTINGS (NAME VARCHAR NOT NULL, VALUE VARCHAR);

INSERT INTO <% ctx.env.home %>.SETTINGS (NAME, VALUE)
SELECT 'default_judge', 'llama3.3-70b'
WHERE NOT EXISTS (SELECT 1 FROM <% ctx.env.home %>.SETTINGS WHERE NAME = 'default_judge');

-- Key: RUN_ID; and APP_NAME, RUN_NAME among the rows with no DELETED_AT.
CREATE TABLE IF NOT EXISTS <% ctx.env.home %>.RUNS (
    RUN_ID VARCHAR NOT NULL,
    APP_NAME VARCHAR NOT NULL,
    APP_VERSION VARCHAR NOT NULL,
    RUN_NAME VARCHAR NOT NULL,
    DESCRIPTION VARCHAR,
    LABEL VARCHAR,
    CONFIG VARCHAR NOT NULL,  -- the rest of the RunConfig, as JSON
    CREATED_AT TIMESTAMP_NTZ NOT NULL,
    CANCELLED_AT TIMESTAMP_NTZ,
    DELETED_AT TIMESTAMP_NTZ
);

-- What metrics score. Key: RUN_ID, RECORD_ID.
CREATE TABLE IF NOT EXISTS <% ctx.env.home %>.RECORDS (
    RUN_ID VARCHAR NOT NULL,
    RECORD_ID VARCHAR NOT NULL,
    PARTITION_TYPE VARCHAR NOT NULL,  -- 'trace' is a record; 'span' and 'session' rows serve metrics of those levels
    ROW_INDEX BIGINT,                 -- place in the source; records are read by ROW_INDEX, then RECORD_ID
    BATCH_ID VARCHAR,                 -- digest of the source that brought the row
    INPUT_ID VARCHAR,
    INPUT_KEY VARCHAR,                -- hash of the normalised input, which pairs records; NULL with no input
    INPUT VARCHAR,
    OUTPUT VARCHAR,
    GROUND_TRUTH_OUTPUT VARCHAR,
    QUERY_TEXT VARCHAR,
    RETRIEVED_CONTEXTS ARRAY,
    GROUND_TRUTH_CONTEXTS ARRAY,
    CONTEXT_QUERIES ARRAY,            -- the query behind each context, where a trace has several retrievals
    TOOL_CALLS ARRAY,
    METADATA OBJECT,
    ERROR VARCHAR,
    LATENCY FLOAT,                    -- seconds
    PROMPT_TOKENS BIGINT,
    COMPLETION_TOKENS BIGINT,
    TOTAL_TOKENS BIGINT,
    COST FLOAT,
    COST_CURRENCY VARCHAR,
    MODEL VARCHAR,
    TRACE_ID VARCHAR,
    SPAN_ID VARCHAR,
    SESSION_ID VARCHAR,
    STARTED_AT TIMESTAMP_NTZ,
    CONTENT_HASH VARCHAR NOT NULL     -- changes whenever anything that a metric can read does
);

-- The definition behind each metric of a run. Key: RUN_ID, METRIC.
CREATE TABLE IF NOT EXISTS <% ctx.env.home %>.RUN_METRICS (
    RUN_ID VARCHAR NOT NULL,
    METRIC VARCHAR NOT NULL,
    VERSION VARCHAR NOT NULL,          -- hash of DEFINITION
    SCOPE VARCHAR NOT NULL,            -- where it was defined: builtin, registered, client or imported
    KIND VARCHAR NOT NULL,
    PARTITION_TYPE VARCHAR NOT NULL,
    HIGHER_IS_BETTER BOOLEAN,          -- NULL when nobody said
    MIN_SCORE FLOAT,
    MAX_SCORE FLOAT,
    IDENTIFIED BOOLEAN NOT NULL,       -- FALSE when VERSION cannot vouch for how the scores were made
    DEFINITION VARCHAR NOT NULL        -- JSON
);

-- Key: RUN_ID, METRIC, RECORD_ID. A row counts only while its CONTENT_HASH is its record's.
CREATE TABLE IF NOT EXISTS <% ctx.env.home %>.SCORES (
    RUN_ID VARCHAR NOT NULL,
    METRIC VARCHAR NOT NULL,
    RECORD_ID VARCHAR NOT NULL,
    VERSION VARCHAR NOT NULL,
    CONTENT_HASH VARCHAR NOT NULL,
    STATUS VARCHAR NOT NULL,           -- scored, not_applicable or failed
    SCORE FLOAT,                       -- only when scored
    EXPLANATION VARCHAR,               -- why this score, why not applicable, or the error
    DETAILS VARCHAR,                   -- JSON: a verdict for each claim or context, or a raw reply that failed
    REPLY_KEY VARCHAR                  -- the judge reply that it was read from
);

-- Key: JOB_ID.
CREATE TABLE IF NOT EXISTS <% ctx.env.home %>.JOBS (
    JOB_ID VARCHAR NOT NULL,
    RUN_ID VARCHAR NOT NULL,
    KIND VARCHAR NOT NULL,
    STATE VARCHAR NOT NULL,
    REQUEST VARCHAR,                   -- JSON
    STARTED_AT TIMESTAMP_NTZ NOT NULL,
    LEASE_UNTIL TIMESTAMP_NTZ NOT NULL
);

CREATE TABLE IF NOT EXISTS <% ctx.env.home %>.LOGS (
    RUN_ID VARCHAR NOT NULL,
    LOGGED_AT TIMESTAMP_NTZ NOT NULL,
    SEVERITY VARCHAR NOT NULL,         -- INFO, WARN or ERROR
    MESSAGE VARCHAR NOT NULL
);

INSERT INTO <% ctx.env.home %>.MIGRATIONS (VERSION, APPLIED_AT)
SELECT 1, SYSDATE() WHERE NOT EXISTS (SELECT 1 FROM <% ctx.env.home %>.MIGRATIONS WHERE VERSION = 1);
