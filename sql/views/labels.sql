-- What each record's labels belong to. Stored labels hold these keys, so a change to them needs an upgrade script.
-- CONTENT_KEY covers the input, the expected values and what the app did. With no input or no output nothing shows
-- that two records are alike, so it also covers the record's id.
-- ANSWER_KEY adds the conversation with its answers so far, and the input id where the input alone names several cases.
CREATE OR REPLACE VIEW <% ctx.env.home %>.RECORD_ANSWERS COPY GRANTS AS
SELECT
    APP_NAME, APP_VERSION, RUN_NAME, RUN_ID, RECORD_ID, CONTENT_HASH, CONTENT_KEY,
    MD5(CONCAT_WS(
        ' ', CONTENT_KEY, COALESCE(TURN_KEY, ''), IFF(THREAD IS NULL, '', SO_FAR::VARCHAR), IFF(SHARES_INPUT, CASE_NAME, '')
    )) AS ANSWER_KEY
FROM (
    SELECT
        APP_NAME, APP_VERSION, RUN_NAME, RUN_ID, RECORD_ID, CONTENT_HASH, CONTENT_KEY, TURN_KEY, THREAD, CASE_NAME,
        SUM(IFF(THREAD IS NULL, NULL, MD5_NUMBER_LOWER64(CONCAT_WS(' ', COALESCE(TURN_KEY, ''), ANSWER)))) OVER (
            PARTITION BY APP_NAME, RUN_NAME, RUN_ID, COALESCE(THREAD, RECORD_ID) ORDER BY PLACE
        ) AS SO_FAR,
        MIN(CASE_NAME) OVER (PARTITION BY APP_NAME, RUN_NAME, RUN_ID, CASE_KEY)
        <> MAX(CASE_NAME) OVER (PARTITION BY APP_NAME, RUN_NAME, RUN_ID, CASE_KEY) AS SHARES_INPUT
    FROM (
        SELECT
            APP_NAME, APP_VERSION, RUN_NAME, RUN_ID, RECORD_ID, CONTENT_HASH, TURN_KEY, THREAD, PLACE, CASE_KEY, CASE_NAME,
            ANSWER, MD5(CONCAT_WS(' ', QUESTION, ANSWER)) AS CONTENT_KEY
        FROM (
            SELECT
                RUNS.APP_NAME, RUNS.APP_VERSION, RUNS.RUN_NAME, R.RUN_ID, R.RECORD_ID, R.CONTENT_HASH, R.TURN_KEY,
                IFF(R.CONVERSATION_KEY IS NULL, NULL, R.SESSION_ID) AS THREAD,
                COALESCE(SPLIT_PART(R.TURN_KEY, ':', 2)::BIGINT, 0) AS PLACE,
                COALESCE(R.TURN_KEY, R.TEXT_KEY) AS CASE_KEY,
                COALESCE(R.CASE_ID, NULLIF(R.INPUT_ID, R.INPUT_KEY), '') AS CASE_NAME,
                CONCAT_WS(' ', COALESCE(R.TEXT_KEY, ''), COALESCE(R.EXPECTED_KEY, '')) AS QUESTION,
                MD5(CONCAT_WS(
                    ' ', COALESCE(MD5(R.OUTPUT), ''), COALESCE(MD5(R.TOOL_CALLS::VARCHAR), ''),
                    COALESCE(MD5(R.RETRIEVED_CONTEXTS::VARCHAR), ''), COALESCE(MD5(R.ERROR), ''),
                    IFF(R.TEXT_KEY IS NULL OR COALESCE(R.OUTPUT, '') = '', R.RECORD_ID || R.CONTENT_HASH, '')
                )) AS ANSWER
            FROM <% ctx.env.home %>.RECORDS AS R
            INNER JOIN <% ctx.env.home %>.RUNS AS RUNS ON R.RUN_ID = RUNS.RUN_ID
            WHERE RUNS.DELETED_AT IS NULL AND R.PARTITION_TYPE = 'trace'
        )
    )
);

-- Each person's newest label for each record: given to the same answer in any run, or to the record itself or a copy
-- of it. The second covers feedback, and a record whose conversation went on after it was labelled.
-- Both ways share one join, so that each answer is hashed once.
CREATE OR REPLACE VIEW <% ctx.env.home %>.RUN_LABELS COPY GRANTS AS
SELECT
    A.APP_NAME, A.APP_VERSION, A.RUN_NAME, A.RECORD_ID, L.LABEL_NAME, L.LABELLER, L.SCORE, L.COMMENT, L.LABELLED_AT, A.RUN_ID
FROM <% ctx.env.home %>.RECORD_ANSWERS AS A
CROSS JOIN (SELECT TRUE AS BY_ANSWER UNION ALL SELECT FALSE AS BY_ANSWER) AS WAYS
INNER JOIN (
    SELECT ANSWER_KEY AS MATCH_KEY, CONTENT_KEY, LABEL_NAME, LABELLER, SCORE, COMMENT, LABELLED_AT
    FROM <% ctx.env.home %>.LABELS
    UNION ALL
    SELECT
        R.RECORD_ID || ' ' || R.CONTENT_HASH AS MATCH_KEY, G.CONTENT_KEY, G.LABEL_NAME, G.LABELLER, G.SCORE, G.COMMENT,
        G.LABELLED_AT
    FROM <% ctx.env.home %>.LABELS AS G
    INNER JOIN <% ctx.env.home %>.RECORDS AS R ON G.RUN_ID = R.RUN_ID AND G.RECORD_ID = R.RECORD_ID
) AS L ON L.MATCH_KEY = IFF(WAYS.BY_ANSWER, A.ANSWER_KEY, A.RECORD_ID || ' ' || A.CONTENT_HASH)
WHERE COALESCE(L.CONTENT_KEY, A.CONTENT_KEY) = A.CONTENT_KEY
QUALIFY ROW_NUMBER() OVER (
    PARTITION BY A.APP_NAME, A.RUN_NAME, A.RUN_ID, A.RECORD_ID, L.LABEL_NAME, L.LABELLER
    ORDER BY L.LABELLED_AT DESC, L.SCORE
) = 1;
