-- Datasets, the tool calls that a case expects, and deletions that may be sent twice.

-- A dataset is its versions: the first makes it. Key: DATASET_ID, VERSION.
CREATE TABLE IF NOT EXISTS <% ctx.env.home %>.DATASET_VERSIONS (
    DATASET_ID VARCHAR NOT NULL,
    DATASET_NAME VARCHAR NOT NULL,     -- unique among the datasets with no DELETED_AT
    VERSION BIGINT NOT NULL,           -- from 1
    CREATED_AT TIMESTAMP_NTZ NOT NULL,
    CASES BIGINT NOT NULL,
    ADDED BIGINT NOT NULL,
    CHANGED BIGINT NOT NULL,
    REMOVED BIGINT NOT NULL,
    NEXT_ROW_INDEX BIGINT NOT NULL,
    DATASET_SPEC VARCHAR NOT NULL,     -- JSON: each key that was ever mapped, with its first column's name
    DELETED_AT TIMESTAMP_NTZ
);

-- Each state of each case. A row holds from FROM_VERSION up to, but not including, TO_VERSION.
-- Key: DATASET_ID, CASE_ID, FROM_VERSION.
CREATE TABLE IF NOT EXISTS <% ctx.env.home %>.DATASET_CASES (
    DATASET_ID VARCHAR NOT NULL,
    CASE_ID VARCHAR NOT NULL,
    FROM_VERSION BIGINT NOT NULL,
    TO_VERSION BIGINT,                 -- NULL while the row is current
    ROW_INDEX BIGINT,                  -- the order in which the cases were added
    INPUT VARCHAR,                     -- NULL, like all that follows, once the source run is purged
    TEXT_KEY VARCHAR,
    QUERY_TEXT VARCHAR,
    RETRIEVED_CONTEXTS ARRAY,
    SESSION_ID VARCHAR,                -- the conversation of a turn
    TURN BIGINT,
    GROUND_TRUTH_OUTPUT VARCHAR,
    GROUND_TRUTH_CONTEXTS ARRAY,
    GROUND_TRUTH_TOOL_CALLS ARRAY,
    METADATA OBJECT,
    SOURCE_RUN_ID VARCHAR,             -- the record from which ADD_DATASET_RECORDS made the case
    SOURCE_RECORD_ID VARCHAR
);

-- Objects with a name and, optionally, arguments. An empty array expects no call.
ALTER TABLE <% ctx.env.home %>.RECORDS ADD COLUMN IF NOT EXISTS GROUND_TRUTH_TOOL_CALLS ARRAY;
ALTER TABLE <% ctx.env.home %>.PLANNED_RECORDS ADD COLUMN IF NOT EXISTS GROUND_TRUTH_TOOL_CALLS ARRAY;

-- The deletions that came with a request id, so that one which is sent again gets the same answer. Key: REQUEST_ID.
CREATE TABLE IF NOT EXISTS <% ctx.env.home %>.DELETIONS (
    REQUEST_ID VARCHAR NOT NULL,
    DELETED_AT TIMESTAMP_NTZ NOT NULL,
    OUTCOME VARCHAR NOT NULL           -- JSON, without the name of what was deleted
);

INSERT INTO <% ctx.env.home %>.MIGRATIONS (VERSION, APPLIED_AT)
SELECT 7, SYSDATE() WHERE NOT EXISTS (SELECT 1 FROM <% ctx.env.home %>.MIGRATIONS WHERE VERSION = 7);
