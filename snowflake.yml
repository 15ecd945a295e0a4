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

  input_key:
    type: function
    identifier: <% ctx.env.home %>.INPUT_KEY
    handler: evalhouse_udfs.inputs.input_keys
    signature:
      - {name: input, type: varchar}
    returns: varchar
    meta: {use_mixins: [python]}
