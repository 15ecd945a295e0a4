-- Prices of newer models, and the judge behind imported scores.

-- The model that Snowflake names for the metric's imported scores. Several are listed in order, with commas.
ALTER TABLE <% ctx.env.home %>.RUN_METRICS ADD COLUMN IF NOT EXISTS JUDGE VARCHAR;
ALTER TABLE <% ctx.env.home %>.REPLACED_METRICS ADD COLUMN IF NOT EXISTS JUDGE VARCHAR;

-- Source: the AI_COMPLETE rows of Table 6(a) in Snowflake's Service Consumption Table, in an undated copy from about
-- spring 2026 (https://www.snowflake.com/legal-files/CreditConsumptionTable.pdf). Long contexts cost more.
-- No earlier migration lists these models, so a row that was deleted stays deleted. A row that exists is kept.
INSERT INTO <% ctx.env.home %>.JUDGE_PRICES (MODEL, PROMPT_CREDITS, COMPLETION_CREDITS)
SELECT COLUMN1, COLUMN2, COLUMN3
FROM (VALUES
    ('claude-opus-4-5', 2.75, 13.75),
    ('claude-opus-4-6', 2.75, 13.75),
    ('gemini-3.1-pro', 1.10, 6.60),
    ('openai-gpt-5', 0.69, 5.50),
    ('openai-gpt-5-nano', 0.03, 0.22),
    ('openai-gpt-5.1', 0.69, 5.50),
    ('openai-gpt-5.2', 0.97, 7.70),
    ('openai-gpt-5.4', 1.38, 8.25)
)
WHERE COLUMN1 NOT IN (SELECT LOWER(MODEL) FROM <% ctx.env.home %>.JUDGE_PRICES)
    AND NOT EXISTS (SELECT 1 FROM <% ctx.env.home %>.MIGRATIONS WHERE VERSION = 12);

INSERT INTO <% ctx.env.home %>.MIGRATIONS (VERSION, APPLIED_AT)
SELECT 12, SYSDATE() WHERE NOT EXISTS (SELECT 1 FROM <% ctx.env.home %>.MIGRATIONS WHERE VERSION = 12);
