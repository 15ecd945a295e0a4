-- Live spans, appended without the write lock. DERIVE_RECORDS moves them to SPANS, and makes their records.
-- No key: a span that is sent twice is here twice.
CREATE TABLE IF NOT EXISTS <% ctx.env.home %>.PENDING_SPANS (
    RUN_ID VARCHAR NOT NULL,
    BATCH_ID VARCHAR NOT NULL,         -- the call that appended the span
    WRITER VARCHAR NOT NULL,           -- the connection that made that call
    APPENDED_AT TIMESTAMP_NTZ NOT NULL,
    TIMESTAMP TIMESTAMP_NTZ NOT NULL,  -- this column and the rest are as in SPANS
    START_TIMESTAMP TIMESTAMP_NTZ,
    TRACE OBJECT,
    RECORD OBJECT,
    RECORD_ATTRIBUTES OBJECT,
    RESOURCE_ATTRIBUTES OBJECT,
    SCOPE OBJECT
);

INSERT INTO <% ctx.env.home %>.MIGRATIONS (VERSION, APPLIED_AT)
SELECT 11, SYSDATE() WHERE NOT EXISTS (SELECT 1 FROM <% ctx.env.home %>.MIGRATIONS WHERE VERSION = 11);
