-- Which migrations have been applied. Each file can be repeated and records itself in its last statement,
-- so a file that was cut short is simply run again. Key: VERSION.

CREATE TABLE IF NOT EXISTS <% ctx.env.home %>.MIGRATIONS (VERSION BIGINT NOT NULL, APPLIED_AT TIMESTAMP_NTZ NOT NULL);

INSERT INTO <% ctx.env.home %>.MIGRATIONS (VERSION, APPLIED_AT)
SELECT 0, SYSDATE() WHERE NOT EXISTS (SELECT 1 FROM <% ctx.env.home %>.MIGRATIONS WHERE VERSION = 0);
