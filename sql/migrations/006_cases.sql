-- What makes a record a case. ASSIGN_CASES fills in the keys of the records that were stored before.

-- The record's place in its conversation, as the source gave it.
ALTER TABLE <% ctx.env.home %>.RECORDS ADD COLUMN IF NOT EXISTS TURN BIGINT;
-- The id of the dataset's case that the record is an attempt at.
ALTER TABLE <% ctx.env.home %>.RECORDS ADD COLUMN IF NOT EXISTS CASE_ID VARCHAR;
-- A hash of the input without its invisible differences; NULL with no input.
ALTER TABLE <% ctx.env.home %>.RECORDS ADD COLUMN IF NOT EXISTS TEXT_KEY VARCHAR;
-- A short hash of each expected value, side by side; NULL with none.
ALTER TABLE <% ctx.env.home %>.RECORDS ADD COLUMN IF NOT EXISTS EXPECTED_KEY VARCHAR;
-- In a conversation of two turns or more: a hash of all its user turns, and that hash with this turn's place.
ALTER TABLE <% ctx.env.home %>.RECORDS ADD COLUMN IF NOT EXISTS CONVERSATION_KEY VARCHAR;
ALTER TABLE <% ctx.env.home %>.RECORDS ADD COLUMN IF NOT EXISTS TURN_KEY VARCHAR;

ALTER TABLE <% ctx.env.home %>.PLANNED_RECORDS ADD COLUMN IF NOT EXISTS TURN BIGINT;
ALTER TABLE <% ctx.env.home %>.PLANNED_RECORDS ADD COLUMN IF NOT EXISTS CASE_ID VARCHAR;

-- The dataset, and its version, from which a run has its cases or its expected answers.
ALTER TABLE <% ctx.env.home %>.RUNS ADD COLUMN IF NOT EXISTS DATASET_ID VARCHAR;
ALTER TABLE <% ctx.env.home %>.RUNS ADD COLUMN IF NOT EXISTS DATASET_VERSION BIGINT;

INSERT INTO <% ctx.env.home %>.MIGRATIONS (VERSION, APPLIED_AT)
SELECT 6, SYSDATE() WHERE NOT EXISTS (SELECT 1 FROM <% ctx.env.home %>.MIGRATIONS WHERE VERSION = 6);
