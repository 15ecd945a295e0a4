-- Spans: the columns of Snowflake's event tables, after those that place a span in a run.
-- Key: RUN_ID, TRACE_ID, SPAN_ID.
CREATE TABLE IF NOT EXISTS <% ctx.env.home %>.SPANS (
    RUN_ID VARCHAR NOT NULL,
    RECORD_ID VARCHAR NOT NULL,        -- the span's record id; failing that, its trace's only one; or else TRACE_ID
    TRACE_ID VARCHAR NOT NULL,
    SPAN_ID VARCHAR NOT NULL,
    METRIC VARCHAR,                    -- set on a judge's span
    BYTES BIGINT NOT NULL,             -- of RECORD and RECORD_ATTRIBUTES, as JSON
    BATCH_ID VARCHAR NOT NULL,         -- the call that stored the span
    TIMESTAMP TIMESTAMP_NTZ NOT NULL,  -- the end
    START_TIMESTAMP TIMESTAMP_NTZ,
    OBSERVED_TIMESTAMP TIMESTAMP_NTZ,
    TRACE OBJECT,
    RESOURCE OBJECT,
    RESOURCE_ATTRIBUTES OBJECT,
    SCOPE OBJECT,
    SCOPE_ATTRIBUTES OBJECT,
    RECORD_TYPE VARCHAR,
    RECORD OBJECT,                     -- name, kind, parent_span_id, status, events, dropped_attributes_count
    RECORD_ATTRIBUTES OBJECT,
    VALUE VARIANT,
    EXEMPLARS ARRAY
);

INSERT INTO <% ctx.env.home %>.MIGRATIONS (VERSION, APPLIED_AT)
SELECT 3, SYSDATE() WHERE NOT EXISTS (SELECT 1 FROM <% ctx.env.home %>.MIGRATIONS WHERE VERSION = 3);
