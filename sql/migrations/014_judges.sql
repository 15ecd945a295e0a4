-- What a judge's result depends on, beside the record and the metric's definition.

-- A hash of the turns before this one in its conversation. NULL if there are none.
ALTER TABLE <% ctx.env.home %>.RECORDS ADD COLUMN IF NOT EXISTS HISTORY_KEY VARCHAR;
-- The record's HISTORY_KEY when the judge was asked, or '' if it had none.
ALTER TABLE <% ctx.env.home %>.SCORES ADD COLUMN IF NOT EXISTS JUDGED_HISTORY VARCHAR;
ALTER TABLE <% ctx.env.home %>.REPLACED_SCORES ADD COLUMN IF NOT EXISTS JUDGED_HISTORY VARCHAR;

-- On the embedded warehouse, which server stood in for Cortex. NULL on Snowflake, and where it is not known.
ALTER TABLE <% ctx.env.home %>.RUN_METRICS ADD COLUMN IF NOT EXISTS JUDGE_SERVER VARCHAR;
ALTER TABLE <% ctx.env.home %>.REPLACED_METRICS ADD COLUMN IF NOT EXISTS JUDGE_SERVER VARCHAR;

INSERT INTO <% ctx.env.home %>.MIGRATIONS (VERSION, APPLIED_AT)
SELECT 14, SYSDATE() WHERE NOT EXISTS (SELECT 1 FROM <% ctx.env.home %>.MIGRATIONS WHERE VERSION = 14);
