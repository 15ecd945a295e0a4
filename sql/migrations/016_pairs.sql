-- Pairwise judging. Each row comes twice, once for each run, so either can be the baseline.

-- Key: RUN_ID, OTHER_RUN_ID, METRIC.
CREATE TABLE IF NOT EXISTS <% ctx.env.home %>.PAIR_METRICS (
    RUN_ID VARCHAR NOT NULL,
    OTHER_RUN_ID VARCHAR NOT NULL,
    METRIC VARCHAR NOT NULL,
    VERSION VARCHAR NOT NULL,          -- hash of DEFINITION
    DEFINITION VARCHAR NOT NULL        -- JSON
);

-- A verdict on two answers in one order. A pair counts only while both its rows have their records' hashes.
-- Key: RUN_ID, OTHER_RUN_ID, METRIC, PAIR_ID.
CREATE TABLE IF NOT EXISTS <% ctx.env.home %>.PAIR_SCORES (
    RUN_ID VARCHAR NOT NULL,           -- the run whose answer was shown first
    OTHER_RUN_ID VARCHAR NOT NULL,
    METRIC VARCHAR NOT NULL,
    PAIR_ID VARCHAR NOT NULL,          -- hash of both records, the same in both orders
    RECORD_ID VARCHAR NOT NULL,
    CONTENT_HASH VARCHAR NOT NULL,
    JUDGED_HISTORY VARCHAR NOT NULL,
    STATUS VARCHAR NOT NULL,           -- scored, failed, or not_applicable for a record with no partner
    SCORE FLOAT,                       -- 1 if the first answer won, 0.5 for a tie and 0 if the second did
    EXPLANATION VARCHAR,
    DETAILS VARCHAR,                   -- JSON: the winner and the longer answer, or a raw reply that failed
    REPLY_KEY VARCHAR
);

-- The second run whose answer a pairwise judge saw. Purging either run deletes the reply.
ALTER TABLE <% ctx.env.home %>.JUDGE_REPLIES ADD COLUMN IF NOT EXISTS OTHER_RUN_ID VARCHAR;

INSERT INTO <% ctx.env.home %>.MIGRATIONS (VERSION, APPLIED_AT)
SELECT 16, SYSDATE() WHERE NOT EXISTS (SELECT 1 FROM <% ctx.env.home %>.MIGRATIONS WHERE VERSION = 16);
