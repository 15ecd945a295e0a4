-- When runs were purged, so that live records which still wait on some machine cannot bring one back.
CREATE TABLE IF NOT EXISTS <% ctx.env.home %>.PURGES (
    NAME_KEY VARCHAR NOT NULL,  -- hash of the app's and the run's name
    PURGED_AT TIMESTAMP_NTZ NOT NULL
);

INSERT INTO <% ctx.env.home %>.MIGRATIONS (VERSION, APPLIED_AT)
SELECT 9, SYSDATE() WHERE NOT EXISTS (SELECT 1 FROM <% ctx.env.home %>.MIGRATIONS WHERE VERSION = 9);
