-- Scores that people gave. RUN_LABELS shows the records for which each one holds.
-- Key: LABEL_NAME, LABELLER, and ANSWER_KEY or else RUN_ID and RECORD_ID.
CREATE TABLE IF NOT EXISTS <% ctx.env.home %>.LABELS (
    RUN_ID VARCHAR NOT NULL,           -- where it was given
    RECORD_ID VARCHAR NOT NULL,        -- for feedback, the record may be still to come
    LABEL_NAME VARCHAR NOT NULL,
    LABELLER VARCHAR NOT NULL,
    SCORE FLOAT NOT NULL,
    COMMENT VARCHAR,
    LABELLED_AT TIMESTAMP_NTZ NOT NULL,
    CONTENT_KEY VARCHAR,               -- the record's keys in RECORD_ANSWERS at that time; NULL for feedback
    ANSWER_KEY VARCHAR
);

INSERT INTO <% ctx.env.home %>.MIGRATIONS (VERSION, APPLIED_AT)
SELECT 10, SYSDATE() WHERE NOT EXISTS (SELECT 1 FROM <% ctx.env.home %>.MIGRATIONS WHERE VERSION = 10);
