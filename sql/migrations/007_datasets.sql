-- Each state of each case. A row holds from FROM_VERSION up to, but not including, TO_VERSION.
-- Key: DATASET_ID, CASE_ID, FROM_VERSION.
CREATE TABLE IF NOT EXISTS <% ctx.env.home %>.DATASET_CASES (
    DATASET_ID VARCHAR NOT NULL,
    CASE_ID VARCHAR NOT NULL,
    FROM_VERSION BIGINT NOT NULL,
    TO_VERSION BIGINT                  -- NULL while the row is current
);

INSERT INTO <% ctx.env.home %>.MIGRATIONS (VERSION, APPLIED_AT)
SELECT 7, SYSDATE() WHERE NOT EXISTS (SELECT 1 FROM <% ctx.env.home %>.MIGRATIONS WHERE VERSION = 7);
