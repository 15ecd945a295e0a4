-- Aliases of runs, and the verdicts that were recorded.

-- Each time that an alias was pointed at a run. Key: APP_NAME, ALIAS, PROMOTION.
CREATE TABLE IF NOT EXISTS <% ctx.env.home %>.PROMOTIONS (
    APP_NAME VARCHAR NOT NULL,
    ALIAS VARCHAR NOT NULL,
    PROMOTION BIGINT NOT NULL,         -- from 1
    RUN_ID VARCHAR NOT NULL,
    STATE VARCHAR NOT NULL,            -- current (at most one for each alias), superseded, undone or dropped
    NOTE VARCHAR,
    PROMOTED_AT TIMESTAMP_NTZ NOT NULL,
    PROMOTED_BY VARCHAR,
    WITHDRAWN_AT TIMESTAMP_NTZ,        -- when it was undone or dropped
    WITHDRAWN_BY VARCHAR,
    REQUEST_ID VARCHAR                 -- of the call that did so
);

-- A gate's verdict on the run RUN_ID. Key: VERDICT_ID.
CREATE TABLE IF NOT EXISTS <% ctx.env.home %>.VERDICTS (
    VERDICT_ID VARCHAR NOT NULL,
    RUN_ID VARCHAR NOT NULL,
    BASELINE_RUN_ID VARCHAR,           -- NULL for a gate with no baseline
    BASELINE_ALIASES VARCHAR,          -- JSON: the aliases that pointed at the baseline then
    DATASET_ID VARCHAR,
    DATASET_VERSION BIGINT,            -- the candidate's, at that time
    BASELINE_DATASET_VERSION BIGINT,
    VERDICT VARCHAR NOT NULL,
    REASON VARCHAR NOT NULL,
    OPTIONS VARCHAR NOT NULL,          -- JSON: the margins, the floors and the gate's other options
    RESULT VARCHAR NOT NULL,           -- JSON: what the gate returned
    ASKED_AT TIMESTAMP_NTZ NOT NULL,
    ASKED_BY VARCHAR,
    ASKED_ROLE VARCHAR
);

INSERT INTO <% ctx.env.home %>.MIGRATIONS (VERSION, APPLIED_AT)
SELECT 13, SYSDATE() WHERE NOT EXISTS (SELECT 1 FROM <% ctx.env.home %>.MIGRATIONS WHERE VERSION = 13);
