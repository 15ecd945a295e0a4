-- Promotions and recorded verdicts. They are a record of what was done, so they outlast a run until it is purged.

CREATE OR REPLACE VIEW <% ctx.env.home %>.RUN_PROMOTIONS COPY GRANTS AS
SELECT
    P.APP_NAME, P.ALIAS, P.PROMOTION, RUNS.RUN_NAME, RUNS.APP_VERSION, P.STATE, P.NOTE, P.PROMOTED_AT, P.PROMOTED_BY,
    P.WITHDRAWN_AT, P.WITHDRAWN_BY, P.RUN_ID
FROM <% ctx.env.home %>.PROMOTIONS AS P
INNER JOIN <% ctx.env.home %>.RUNS AS RUNS ON P.RUN_ID = RUNS.RUN_ID;
