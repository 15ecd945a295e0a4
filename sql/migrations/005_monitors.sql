-- Each monitor fills the run that has its name. Key: MONITOR_ID; and APP_NAME, MONITOR_NAME.
CREATE TABLE IF NOT EXISTS <% ctx.env.home %>.MONITORS (
    MONITOR_ID VARCHAR NOT NULL,       -- its task is MONITOR_<id>
    APP_NAME VARCHAR NOT NULL,
    MONITOR_NAME VARCHAR NOT NULL,
    CONFIG VARCHAR NOT NULL,           -- JSON
    CREATED_AT TIMESTAMP_NTZ NOT NULL,
    DONE_UNTIL TIMESTAMP_NTZ,          -- when the last round that did not fail began
    LAST_RUN_AT TIMESTAMP_NTZ,
    LAST_OUTCOME VARCHAR,              -- finished, capped, cancelled or failed
    LAST_ERROR VARCHAR
);

INSERT INTO <% ctx.env.home %>.MIGRATIONS (VERSION, APPLIED_AT)
SELECT 5, SYSDATE() WHERE NOT EXISTS (SELECT 1 FROM <% ctx.env.home %>.MIGRATIONS WHERE VERSION = 5);
