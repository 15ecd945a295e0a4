# Every procedure and Python function of Evalhouse. Snowflake, the embedded warehouse and the tests all install from here.
definition_version: 2

env:
  home: EVALHOUSE.CORE

mixins:
  python:
    stage: <% ctx.env.home %>.CODE
    runtime: "3.12"
    artifact_repository: snowflake.snowpark.pypi_shared_repository
    packages: [numpy, pandas, pydantic]
    artifacts: [udfs/]
  procedure:
    execute_as_caller: true
    packages: [snowflake-snowpark-python, pyarrow]
    artifacts: [procedures/]

entities:
  # Runs and ingestion

  create_run:
    type: procedure
    identifier: <% ctx.env.home %>.CREATE_RUN
    handler: evalhouse_procedures.runs.create_run
    signature:
      - {name: app_name, type: varchar}
      - {name: app_version, type: varchar}
      - {name: config, type: variant}
      - {name: home, type: varchar, default: <% ctx.env.home %>}
    returns: variant
    meta: {use_mixins: [python, procedure]}

  start_run:
    type: procedure
    identifier: <% ctx.env.home %>.START_RUN
    handler: evalhouse_procedures.ingestion.start_run
    signature:
      - {name: app_name, type: varchar}
      - {name: run_name, type: varchar}
      - {name: source_table, type: varchar, default: null}
      - {name: append, type: boolean, default: null}
      - {name: app_function, type: varchar, default: null}
      - {name: home, type: varchar, default: <% ctx.env.home %>}
    returns: variant
    meta: {use_mixins: [python, procedure]}

  get_run:
    type: procedure
    identifier: <% ctx.env.home %>.GET_RUN
    handler: evalhouse_procedures.runs.get_run
    signature:
      - {name: app_name, type: varchar}
      - {name: run_name, type: varchar}
      - {name: home, type: varchar, default: <% ctx.env.home %>}
    returns: variant
    meta: {use_mixins: [python, procedure]}

  get_runs:
    type: procedure
    identifier: <% ctx.env.home %>.GET_RUNS
    handler: evalhouse_procedures.runs.get_runs
    signature:
      - {name: app_name, type: varchar}
      - {name: home, type: varchar, default: <% ctx.env.home %>}
    returns: variant
    meta: {use_mixins: [python, procedure]}

  describe_run:
    type: procedure
    identifier: <% ctx.env.home %>.DESCRIBE_RUN
    handler: evalhouse_procedures.status.describe_run
    signature:
      - {name: app_name, type: varchar}
      - {name: run_name, type: varchar}
      - {name: home, type: varchar, default: <% ctx.env.home %>}
    returns: variant
    meta: {use_mixins: [python, procedure]}

  get_run_status:
    type: procedure
    identifier: <% ctx.env.home %>.GET_RUN_STATUS
    handler: evalhouse_procedures.status.get_run_status
    signature:
      - {name: app_name, type: varchar}
      - {name: run_name, type: varchar}
      - {name: home, type: varchar, default: <% ctx.env.home %>}
    returns: varchar
    meta: {use_mixins: [python, procedure]}

  list_runs:
    type: procedure
    identifier: <% ctx.env.home %>.LIST_RUNS
    handler: evalhouse_procedures.status.list_runs
    signature:
      - {name: app_name, type: varchar, default: null}
      - {name: label, type: varchar, default: null}
      - {name: home, type: varchar, default: <% ctx.env.home %>}
    returns: >-
      table(app_name varchar, app_version varchar, run_name varchar, label varchar, status varchar, metrics varchar,
      records integer, errors integer, created_at timestamp_ntz)
    meta: {use_mixins: [python, procedure]}

  update_run:
    type: procedure
    identifier: <% ctx.env.home %>.UPDATE_RUN
    handler: evalhouse_procedures.runs.update_run
    signature:
      - {name: app_name, type: varchar}
      - {name: run_name, type: varchar}
      - {name: description, type: varchar, default: null}
      - {name: label, type: varchar, default: null}
      - {name: llm_judge_name, type: varchar, default: null}
      - {name: home, type: varchar, default: <% ctx.env.home %>}
    returns: variant
    meta: {use_mixins: [python, procedure]}

  cancel_run:
    type: procedure
    identifier: <% ctx.env.home %>.CANCEL_RUN
    handler: evalhouse_procedures.jobs.cancel_run
    signature:
      - {name: app_name, type: varchar}
      - {name: run_name, type: varchar}
      - {name: home, type: varchar, default: <% ctx.env.home %>}
    returns: variant
    meta: {use_mixins: [python, procedure]}

  delete_run:
    type: procedure
    identifier: <% ctx.env.home %>.DELETE_RUN
    handler: evalhouse_procedures.deletion.delete_run
    signature:
      - {name: app_name, type: varchar}
      - {name: run_name, type: varchar}
      - {name: purge, type: boolean, default: null}
      - {name: home, type: varchar, default: <% ctx.env.home %>}
    returns: variant
    meta: {use_mixins: [python, procedure]}

  get_records:
    type: procedure
    identifier: <% ctx.env.home %>.GET_RECORDS
    handler: evalhouse_procedures.record_pages.get_records
    signature:
      - {name: app_name, type: varchar}
      - {name: run_name, type: varchar}
      - {name: record_ids, type: variant, default: null}
      - {name: row_offset, type: integer, default: null}
      - {name: row_limit, type: integer, default: null}
      - {name: sort, type: varchar, default: null}
      - {name: search, type: varchar, default: null}
      - {name: failed_only, type: boolean, default: null}
      - {name: home, type: varchar, default: <% ctx.env.home %>}
    returns: table()
    meta: {use_mixins: [python, procedure]}

  get_record_details:
    type: procedure
    identifier: <% ctx.env.home %>.GET_RECORD_DETAILS
    handler: evalhouse_procedures.record_pages.get_record_details
    signature:
      - {name: app_name, type: varchar}
      - {name: run_name, type: varchar}
      - {name: record_ids, type: variant, default: null}
      - {name: row_offset, type: integer, default: null}
      - {name: row_limit, type: integer, default: null}
      - {name: home, type: varchar, default: <% ctx.env.home %>}
    returns: table()
    meta: {use_mixins: [python, procedure]}

  set_default_judge:
    type: procedure
    identifier: <% ctx.env.home %>.SET_DEFAULT_JUDGE
    handler: evalhouse_procedures.runs.set_default_judge
    signature:
      - {name: model, type: varchar}
      - {name: home, type: varchar, default: <% ctx.env.home %>}
    returns: variant
    meta: {use_mixins: [python, procedure]}

  input_key:
    type: function
    identifier: <% ctx.env.home %>.INPUT_KEY
    handler: evalhouse_udfs.inputs.input_keys
    signature:
      - {name: input, type: varchar}
    returns: varchar
    meta: {use_mixins: [python]}

  context_list:
    type: function
    identifier: <% ctx.env.home %>.CONTEXT_LIST
    handler: evalhouse_udfs.contexts.context_lists
    signature:
      - {name: cell, type: varchar}
    returns: varchar
    meta: {use_mixins: [python]}
