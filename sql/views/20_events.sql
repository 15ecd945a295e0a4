-- An app's logs, spans and scores in the columns of Snowflake's GET_AI_OBSERVABILITY_LOGS and GET_AI_OBSERVABILITY_EVENTS,
-- which cannot see our tables. As there, an attribute names the run. Records and scores that were stored without spans
-- are shown as the spans that TruLens would have written.

CREATE OR REPLACE FUNCTION <% ctx.env.home %>.GET_APP_LOGS(APP VARCHAR) COPY GRANTS RETURNS TABLE (
    TIMESTAMP TIMESTAMP_NTZ, START_TIMESTAMP TIMESTAMP_NTZ, OBSERVED_TIMESTAMP TIMESTAMP_NTZ, TRACE OBJECT,
    RESOURCE OBJECT, RESOURCE_ATTRIBUTES OBJECT, SCOPE OBJECT, SCOPE_ATTRIBUTES OBJECT, RECORD_TYPE VARCHAR,
    RECORD OBJECT, RECORD_ATTRIBUTES OBJECT, VALUE VARIANT, EXEMPLARS ARRAY
) AS $$
SELECT
    LOGGED_AT, NULL::TIMESTAMP_NTZ, LOGGED_AT, NULL::OBJECT, NULL::OBJECT, NULL::OBJECT, NULL::OBJECT, NULL::OBJECT,
    'LOG', OBJECT_CONSTRUCT('severity_text', SEVERITY),
    OBJECT_CONSTRUCT('snow.ai.observability.run.name', RUN_NAME, 'snow.ai.observability.object.version.name', APP_VERSION),
    TO_VARIANT(MESSAGE), NULL::ARRAY
FROM <% ctx.env.home %>.RUN_LOGS
WHERE APP_NAME = APP
$$;

CREATE OR REPLACE FUNCTION <% ctx.env.home %>.GET_APP_EVENTS(APP VARCHAR) COPY GRANTS RETURNS TABLE (
    TIMESTAMP TIMESTAMP_NTZ, START_TIMESTAMP TIMESTAMP_NTZ, OBSERVED_TIMESTAMP TIMESTAMP_NTZ, TRACE OBJECT,
    RESOURCE OBJECT, RESOURCE_ATTRIBUTES OBJECT, SCOPE OBJECT, SCOPE_ATTRIBUTES OBJECT, RECORD_TYPE VARCHAR,
    RECORD OBJECT, RECORD_ATTRIBUTES OBJECT, VALUE VARIANT, EXEMPLARS ARRAY
) AS $$
SELECT
    S.TIMESTAMP, S.START_TIMESTAMP, S.OBSERVED_TIMESTAMP, S.TRACE, S.RESOURCE, S.RESOURCE_ATTRIBUTES, S.SCOPE,
    S.SCOPE_ATTRIBUTES, S.RECORD_TYPE, S.RECORD,
    OBJECT_INSERT(
        OBJECT_INSERT(S.RECORD_ATTRIBUTES, 'snow.ai.observability.run.name', RUNS.RUN_NAME, TRUE),
        'snow.ai.observability.object.version.name', RUNS.APP_VERSION, TRUE
    ),
    S.VALUE, S.EXEMPLARS
FROM <% ctx.env.home %>.SPANS AS S
INNER JOIN <% ctx.env.home %>.RUNS AS RUNS ON S.RUN_ID = RUNS.RUN_ID
WHERE RUNS.DELETED_AT IS NULL AND RUNS.APP_NAME = APP
UNION ALL
SELECT
    DATEADD(MILLISECOND, ROUND(COALESCE(SECONDS, 0) * 1000)::BIGINT, STARTED), STARTED, NULL::TIMESTAMP_NTZ,
    OBJECT_CONSTRUCT('trace_id', TRACE_ID, 'span_id', LEFT(MD5(RECORD_ID || '/' || STEP), 16)),
    NULL::OBJECT, NULL::OBJECT, NULL::OBJECT, NULL::OBJECT, 'SPAN',
    OBJECT_CONSTRUCT(
        'name', KIND, 'kind', 'SPAN_KIND_INTERNAL',
        'parent_span_id', IFF(KIND = 'retrieval', LEFT(MD5(RECORD_ID || '/record_root'), 16), NULL),
        'status', OBJECT_CONSTRUCT('code', IFF(FAULT IS NULL, 'STATUS_CODE_UNSET', 'STATUS_CODE_ERROR'), 'message', FAULT)
    ),
    OBJECT_INSERT(
        OBJECT_INSERT(
            OBJECT_INSERT(OBJECT_INSERT(FIELDS, 'ai.observability.span_type', KIND), 'ai.observability.record_id', RECORD_ID),
            'snow.ai.observability.run.name', RUN_NAME
        ),
        'snow.ai.observability.object.version.name', APP_VERSION
    ),
    NULL::VARIANT, NULL::ARRAY
FROM (
    WITH OWN AS (
        SELECT
            R.*, RUNS.RUN_NAME, RUNS.APP_VERSION, COALESCE(R.STARTED_AT, RUNS.CREATED_AT) AS STARTED,
            COALESCE(R.TRACE_ID, MD5(R.RUN_ID || R.RECORD_ID)) AS SHOWN_TRACE
        FROM <% ctx.env.home %>.RECORDS AS R
        INNER JOIN <% ctx.env.home %>.RUNS AS RUNS ON R.RUN_ID = RUNS.RUN_ID
        WHERE RUNS.DELETED_AT IS NULL AND RUNS.APP_NAME = APP AND R.PARTITION_TYPE = 'trace'
    )
    SELECT
        RUN_NAME, APP_VERSION, RECORD_ID, SHOWN_TRACE AS TRACE_ID, STARTED, LATENCY AS SECONDS, 'record_root' AS KIND,
        'record_root' AS STEP, ERROR AS FAULT,
        OBJECT_CONSTRUCT(
            'ai.observability.input_id', INPUT_ID, 'ai.observability.conversation_id', SESSION_ID,
            'ai.observability.record_root.input', INPUT, 'ai.observability.record_root.output', OUTPUT,
            'ai.observability.record_root.error', ERROR,
            'ai.observability.record_root.ground_truth_output', GROUND_TRUTH_OUTPUT,
            'ai.observability.cost.model', MODEL, 'ai.observability.cost.num_tokens', TOTAL_TOKENS,
            'ai.observability.cost.num_prompt_tokens', PROMPT_TOKENS,
            'ai.observability.cost.num_completion_tokens', COMPLETION_TOKENS,
            'ai.observability.cost.cost', COST, 'ai.observability.cost.cost_currency', COST_CURRENCY
        ) AS FIELDS
    FROM OWN
    WHERE OWN.TRACE_ID IS NULL
    UNION ALL
    SELECT
        RUN_NAME, APP_VERSION, RECORD_ID, SHOWN_TRACE, STARTED, NULL, 'retrieval', 'retrieval', NULL,
        OBJECT_CONSTRUCT(
            'ai.observability.retrieval.query_text', QUERY_TEXT,
            'ai.observability.retrieval.retrieved_contexts', RETRIEVED_CONTEXTS
        )
    FROM OWN
    WHERE OWN.TRACE_ID IS NULL AND RETRIEVED_CONTEXTS IS NOT NULL
    UNION ALL
    SELECT
        OWN.RUN_NAME, OWN.APP_VERSION, OWN.RECORD_ID, MD5(OWN.RUN_ID || OWN.RECORD_ID || S.METRIC), OWN.STARTED, NULL,
        'eval_root', 'eval_root/' || S.METRIC, IFF(S.STATUS = 'failed', COALESCE(S.EXPLANATION, S.STATUS), NULL),
        OBJECT_CONSTRUCT(
            'ai.observability.eval.target_record_id', OWN.RECORD_ID, 'ai.observability.eval.metric_name', S.METRIC,
            'ai.observability.eval.llm_judge_name', COALESCE(M.JUDGE, PARSE_JSON(M.DEFINITION):model::VARCHAR),
            'ai.observability.eval_root.metric_name', S.METRIC, 'ai.observability.eval_root.score', S.SCORE,
            'ai.observability.eval_root.higher_is_better', M.HIGHER_IS_BETTER,
            IFF(S.STATUS = 'failed', 'ai.observability.eval_root.error', 'ai.observability.eval_root.explanation'),
            S.EXPLANATION
        )
    FROM OWN
    INNER JOIN <% ctx.env.home %>.SCORES AS S
        ON OWN.RUN_ID = S.RUN_ID AND OWN.RECORD_ID = S.RECORD_ID AND OWN.CONTENT_HASH = S.CONTENT_HASH
    INNER JOIN <% ctx.env.home %>.RUN_METRICS AS M ON S.RUN_ID = M.RUN_ID AND S.METRIC = M.METRIC
    WHERE S.STATUS <> 'not_applicable' AND (M.KIND <> 'imported' OR OWN.TRACE_ID IS NULL)
)
UNION ALL
SELECT * FROM TABLE(<% ctx.env.home %>.GET_APP_LOGS(APP))
$$;
