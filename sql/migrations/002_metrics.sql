-- Metric definitions, the judge's replies, and what they cost.

-- Every definition that was ever registered. The newest under a name is the one in use. Key: METRIC, VERSION.
CREATE TABLE IF NOT EXISTS <% ctx.env.home %>.METRICS (
    METRIC VARCHAR NOT NULL,
    VERSION VARCHAR NOT NULL,
    KIND VARCHAR NOT NULL,
    DEFINITION VARCHAR NOT NULL,  -- JSON
    REGISTERED_AT TIMESTAMP_NTZ NOT NULL
);

-- One row for each call to a judge. All of them are the bill; those with a valid verdict are the cache.
CREATE TABLE IF NOT EXISTS <% ctx.env.home %>.JUDGE_REPLIES (
    REPLY_KEY VARCHAR NOT NULL,   -- hash of the model, prompt, schema and parameters
    RUN_ID VARCHAR NOT NULL,      -- the run that paid
    METRIC VARCHAR NOT NULL,
    REQUEST_ID VARCHAR NOT NULL,  -- the call to COMPUTE_METRICS that paid
    MODEL VARCHAR NOT NULL,
    CALLED_AT TIMESTAMP_NTZ NOT NULL,
    REJECTED BOOLEAN NOT NULL,    -- it was read, and held no valid verdict
    MAX_PROMPT_TOKENS BIGINT NOT NULL,
    MAX_COMPLETION_TOKENS BIGINT NOT NULL,  -- what a credit cap charges for a call that reports no usage
    REPLY VARCHAR                 -- what AI_COMPLETE returned, as JSON
);

-- Credits for a million tokens. Edit it to match your contract: a model with no row has an unknown cost. Key: MODEL.
CREATE TABLE IF NOT EXISTS <% ctx.env.home %>.JUDGE_PRICES (
    MODEL VARCHAR NOT NULL,
    PROMPT_CREDITS FLOAT NOT NULL,
    COMPLETION_CREDITS FLOAT NOT NULL
);

INSERT INTO <% ctx.env.home %>.JUDGE_PRICES (MODEL, PROMPT_CREDITS, COMPLETION_CREDITS)
SELECT COLUMN1, COLUMN2, COLUMN3
FROM (VALUES
    ('llama3.3-70b', 0.36, 0.36),
    ('llama3.1-70b', 0.36, 0.36),
    ('llama3.1-8b', 0.11, 0.11),
    ('mistral-large2', 1.00, 3.00),
    ('claude-haiku-4-5', 0.55, 2.75),
    ('claude-sonnet-4-5', 1.65, 8.25),
    ('claude-sonnet-4-6', 1.65, 8.25),
    ('openai-gpt-4.1', 1.00, 4.00),
    ('openai-gpt-5-mini', 0.14, 1.10)
)
WHERE NOT EXISTS (SELECT 1 FROM <% ctx.env.home %>.JUDGE_PRICES);

INSERT INTO <% ctx.env.home %>.MIGRATIONS (VERSION, APPLIED_AT)
SELECT 2, SYSDATE() WHERE NOT EXISTS (SELECT 1 FROM <% ctx.env.home %>.MIGRATIONS WHERE VERSION = 2);
