# Every procedure and Python function of Evalhouse. Snowflake, the embedded warehouse and the tests all install from here.
definition_version: 2

env:
  home: EVALHOUSE.CORE

mixins:
  python:
    stage: <% ctx.env.home %>.CODE
    runtime: "3.12"
    artifact_repository: snowflake.snowpark.pypi_shared_repository
    # Snowflake's connector supports no later pandas on this runtime.
    packages: [jmespath>=1.0, msgspec>=0.19, numpy>=1.26, pandas<3, pydantic>=2.9, regex>=2024.4.16, sentencex==1.0.32]
    artifacts: [core/, udfs/]
  procedure:
    execute_as_caller: true
    packages: ["snowflake-snowpark-python>=1.53,<1.60", pyarrow, tenacity>=9]
    artifacts: [procedures/]
  # Marks a procedure that the reader role can call. The embedded warehouse refuses any write by it.
  reads_only:
    execute_as_caller: true

entities:
  # Runs and ingestion

  create_run:
    type: procedure
    identifier: <% ctx.env.home %>.CREATE_RUN
    handler: evalhouse_procedures.runs.lifecycle.create_run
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
    handler: evalhouse_procedures.ingestion.start.start_run
    signature:
      - {name: app_name, type: varchar}
      - {name: run_name, type: varchar}
      - {name: source_table, type: varchar, default: null}
      - {name: append, type: boolean, default: null}
      - {name: app_function, type: varchar, default: null}
      - {name: source_rows, type: variant, default: null}
      - {name: home, type: varchar, default: <% ctx.env.home %>}
    returns: variant
    meta: {use_mixins: [python, procedure]}

  run_agent:
    type: procedure
    identifier: <% ctx.env.home %>.RUN_AGENT
    handler: evalhouse_procedures.ingestion.invocations.cortex_agent.run_agent
    signature:
      - {name: app_name, type: varchar}
      - {name: run_name, type: varchar}
      - {name: agent, type: varchar}
      - {name: agent_version, type: varchar}
      - {name: source_table, type: varchar, default: null}
      - {name: restart, type: boolean, default: null}
      - {name: resume, type: boolean, default: null}
      - {name: home, type: varchar, default: <% ctx.env.home %>}
    returns: variant
    meta: {use_mixins: [python, procedure]}

  restart_run:
    type: procedure
    identifier: <% ctx.env.home %>.RESTART_RUN
    handler: evalhouse_procedures.ingestion.invocations.sql_app.restart_run
    signature:
      - {name: app_name, type: varchar}
      - {name: run_name, type: varchar}
      - {name: app_function, type: varchar}
      - {name: source_table, type: varchar, default: null}
      - {name: home, type: varchar, default: <% ctx.env.home %>}
    returns: variant
    meta: {use_mixins: [python, procedure]}

  resume_run:
    type: procedure
    identifier: <% ctx.env.home %>.RESUME_RUN
    handler: evalhouse_procedures.ingestion.invocations.sql_app.resume_run
    signature:
      - {name: app_name, type: varchar}
      - {name: run_name, type: varchar}
      - {name: app_function, type: varchar}
      - {name: source_table, type: varchar, default: null}
      - {name: home, type: varchar, default: <% ctx.env.home %>}
    returns: variant
    meta: {use_mixins: [python, procedure]}

  get_run:
    type: procedure
    identifier: <% ctx.env.home %>.GET_RUN
    handler: evalhouse_procedures.runs.lifecycle.get_run
    signature:
      - {name: app_name, type: varchar}
      - {name: run_name, type: varchar}
      - {name: home, type: varchar, default: <% ctx.env.home %>}
    returns: variant
    meta: {use_mixins: [python, procedure, reads_only]}

  get_runs:
    type: procedure
    identifier: <% ctx.env.home %>.GET_RUNS
    handler: evalhouse_procedures.runs.lifecycle.get_runs
    signature:
      - {name: app_name, type: varchar}
      - {name: home, type: varchar, default: <% ctx.env.home %>}
    returns: variant
    meta: {use_mixins: [python, procedure, reads_only]}

  describe_run:
    type: procedure
    identifier: <% ctx.env.home %>.DESCRIBE_RUN
    handler: evalhouse_procedures.runs.status.describe_run
    signature:
      - {name: app_name, type: varchar}
      - {name: run_name, type: varchar}
      - {name: home, type: varchar, default: <% ctx.env.home %>}
    returns: variant
    meta: {use_mixins: [python, procedure, reads_only]}

  get_run_status:
    type: procedure
    identifier: <% ctx.env.home %>.GET_RUN_STATUS
    handler: evalhouse_procedures.runs.status.get_run_status
    signature:
      - {name: app_name, type: varchar}
      - {name: run_name, type: varchar}
      - {name: home, type: varchar, default: <% ctx.env.home %>}
    returns: varchar
    meta: {use_mixins: [python, procedure, reads_only]}

  list_runs:
    type: procedure
    identifier: <% ctx.env.home %>.LIST_RUNS
    handler: evalhouse_procedures.runs.status.list_runs
    signature:
      - {name: app_name, type: varchar, default: null}
      - {name: label, type: varchar, default: null}
      - {name: home, type: varchar, default: <% ctx.env.home %>}
    returns: >-
      table(app_name varchar, app_version varchar, run_name varchar, label varchar, status varchar, metrics varchar,
      records integer, errors integer, created_at timestamp_ntz)
    meta: {use_mixins: [python, procedure, reads_only]}

  update_run:
    type: procedure
    identifier: <% ctx.env.home %>.UPDATE_RUN
    handler: evalhouse_procedures.runs.lifecycle.update_run
    signature:
      - {name: app_name, type: varchar}
      - {name: run_name, type: varchar}
      - {name: description, type: varchar, default: null}
      - {name: label, type: varchar, default: null}
      - {name: llm_judge_name, type: varchar, default: null}
      - {name: params, type: variant, default: null}
      - {name: home, type: varchar, default: <% ctx.env.home %>}
    returns: variant
    meta: {use_mixins: [python, procedure]}

  cancel_run:
    type: procedure
    identifier: <% ctx.env.home %>.CANCEL_RUN
    handler: evalhouse_procedures.runs.lifecycle.cancel_run
    signature:
      - {name: app_name, type: varchar}
      - {name: run_name, type: varchar}
      - {name: home, type: varchar, default: <% ctx.env.home %>}
    returns: variant
    meta: {use_mixins: [python, procedure]}

  delete_run:
    type: procedure
    identifier: <% ctx.env.home %>.DELETE_RUN
    handler: evalhouse_procedures.runs.deletion.delete_run
    signature:
      - {name: app_name, type: varchar}
      - {name: run_name, type: varchar}
      - {name: purge, type: boolean, default: null}
      - {name: request_id, type: varchar, default: null}
      - {name: force, type: boolean, default: null}
      - {name: home, type: varchar, default: <% ctx.env.home %>}
    returns: variant
    meta: {use_mixins: [python, procedure]}

  get_last_purge:
    type: procedure
    identifier: <% ctx.env.home %>.GET_LAST_PURGE
    handler: evalhouse_procedures.runs.deletion.get_last_purge
    signature:
      - {name: app_name, type: varchar}
      - {name: run_name, type: varchar}
      - {name: home, type: varchar, default: <% ctx.env.home %>}
    returns: variant
    meta: {use_mixins: [python, procedure, reads_only]}

  get_records:
    type: procedure
    identifier: <% ctx.env.home %>.GET_RECORDS
    handler: evalhouse_procedures.browsing.record_pages.get_records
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
    meta: {use_mixins: [python, procedure, reads_only]}

  get_record_details:
    type: procedure
    identifier: <% ctx.env.home %>.GET_RECORD_DETAILS
    handler: evalhouse_procedures.browsing.record_pages.get_record_details
    signature:
      - {name: app_name, type: varchar}
      - {name: run_name, type: varchar}
      - {name: record_ids, type: variant, default: null}
      - {name: row_offset, type: integer, default: null}
      - {name: row_limit, type: integer, default: null}
      - {name: home, type: varchar, default: <% ctx.env.home %>}
    returns: table()
    meta: {use_mixins: [python, procedure, reads_only]}

  set_default_judge:
    type: procedure
    identifier: <% ctx.env.home %>.SET_DEFAULT_JUDGE
    handler: evalhouse_procedures.runs.lifecycle.set_default_judge
    signature:
      - {name: model, type: varchar}
      - {name: home, type: varchar, default: <% ctx.env.home %>}
    returns: variant
    meta: {use_mixins: [python, procedure]}

  input_key:
    type: function
    identifier: <% ctx.env.home %>.INPUT_KEY
    handler: evalhouse_udfs.keys.input_keys
    signature:
      - {name: input, type: varchar}
    returns: varchar
    meta: {use_mixins: [python]}

  input_keys:
    type: function
    identifier: <% ctx.env.home %>.INPUT_KEYS
    handler: evalhouse_udfs.keys.joined_keys
    signature:
      - {name: input, type: varchar}
    returns: varchar
    meta: {use_mixins: [python]}

  assign_cases:
    type: procedure
    identifier: <% ctx.env.home %>.ASSIGN_CASES
    handler: evalhouse_procedures.runs.upgrading.assign_cases
    signature:
      - {name: home, type: varchar, default: <% ctx.env.home %>}
    returns: variant
    meta: {use_mixins: [python, procedure]}

  context_list:
    type: function
    identifier: <% ctx.env.home %>.CONTEXT_LIST
    handler: evalhouse_udfs.context_cells.context_lists
    signature:
      - {name: cell, type: varchar}
    returns: varchar
    meta: {use_mixins: [python]}

  read_paths:
    type: function
    identifier: <% ctx.env.home %>.READ_PATHS
    handler: evalhouse_udfs.cell_paths.read_paths
    signature:
      - {name: row_json, type: varchar}
      - {name: paths_json, type: varchar}
    returns: varchar
    meta: {use_mixins: [python]}

  tool_call_list:
    type: function
    identifier: <% ctx.env.home %>.TOOL_CALL_LIST
    handler: evalhouse_udfs.tool_call_cells.tool_call_lists
    signature:
      - {name: cell, type: varchar}
    returns: varchar
    meta: {use_mixins: [python]}

  # Datasets

  put_dataset_cases:
    type: procedure
    identifier: <% ctx.env.home %>.PUT_DATASET_CASES
    handler: evalhouse_procedures.datasets.putting.put_dataset_cases
    signature:
      - {name: dataset_name, type: varchar}
      - {name: source_table, type: varchar}
      - {name: dataset_spec, type: variant}
      - {name: home, type: varchar, default: <% ctx.env.home %>}
    returns: variant
    meta: {use_mixins: [python, procedure]}

  add_dataset_records:
    type: procedure
    identifier: <% ctx.env.home %>.ADD_DATASET_RECORDS
    handler: evalhouse_procedures.datasets.editing.add_dataset_records
    signature:
      - {name: dataset_name, type: varchar}
      - {name: app_name, type: varchar}
      - {name: run_name, type: varchar}
      - {name: record_ids, type: variant}
      - {name: added_by, type: varchar, default: null}
      - {name: home, type: varchar, default: <% ctx.env.home %>}
    returns: variant
    meta: {use_mixins: [python, procedure]}

  remove_dataset_cases:
    type: procedure
    identifier: <% ctx.env.home %>.REMOVE_DATASET_CASES
    handler: evalhouse_procedures.datasets.editing.remove_dataset_cases
    signature:
      - {name: dataset_name, type: varchar}
      - {name: case_ids, type: variant}
      - {name: home, type: varchar, default: <% ctx.env.home %>}
    returns: variant
    meta: {use_mixins: [python, procedure]}

  list_datasets:
    type: procedure
    identifier: <% ctx.env.home %>.LIST_DATASETS
    handler: evalhouse_procedures.datasets.reading.list_datasets
    signature:
      - {name: home, type: varchar, default: <% ctx.env.home %>}
    returns: >-
      table(dataset_name varchar, version integer, cases integer, updated_at timestamp_ntz)
    meta: {use_mixins: [python, procedure, reads_only]}

  get_dataset_versions:
    type: procedure
    identifier: <% ctx.env.home %>.GET_DATASET_VERSIONS
    handler: evalhouse_procedures.datasets.reading.get_dataset_versions
    signature:
      - {name: dataset_name, type: varchar}
      - {name: home, type: varchar, default: <% ctx.env.home %>}
    returns: >-
      table(version integer, cases integer, added integer, changed integer, removed integer, created_at timestamp_ntz,
      added_by varchar)
    meta: {use_mixins: [python, procedure, reads_only]}

  get_dataset_cases:
    type: procedure
    identifier: <% ctx.env.home %>.GET_DATASET_CASES
    handler: evalhouse_procedures.datasets.reading.get_dataset_cases
    signature:
      - {name: dataset_name, type: varchar}
      - {name: version, type: integer, default: null}
      - {name: row_offset, type: integer, default: null}
      - {name: row_limit, type: integer, default: null}
      - {name: home, type: varchar, default: <% ctx.env.home %>}
    returns: >-
      table(case_id varchar, conversation_id varchar, turn integer, input varchar, ground_truth_output varchar,
      ground_truth_contexts varchar, ground_truth_tool_calls varchar, metadata varchar, query_text varchar,
      retrieved_contexts varchar, source_app varchar, source_run varchar, source_record_id varchar)
    meta: {use_mixins: [python, procedure, reads_only]}

  diff_dataset:
    type: procedure
    identifier: <% ctx.env.home %>.DIFF_DATASET
    handler: evalhouse_procedures.datasets.reading.diff_dataset
    signature:
      - {name: dataset_name, type: varchar}
      - {name: version_a, type: integer}
      - {name: version_b, type: integer, default: null}
      - {name: row_offset, type: integer, default: null}
      - {name: row_limit, type: integer, default: null}
      - {name: home, type: varchar, default: <% ctx.env.home %>}
    returns: >-
      table(case_id varchar, change varchar, conversation_id_a varchar, conversation_id_b varchar, turn_a integer,
      turn_b integer, input_a varchar, input_b varchar, ground_truth_output_a varchar, ground_truth_output_b varchar,
      ground_truth_contexts_a varchar, ground_truth_contexts_b varchar, ground_truth_tool_calls_a varchar,
      ground_truth_tool_calls_b varchar, metadata_a varchar, metadata_b varchar, query_text_a varchar, query_text_b
      varchar, retrieved_contexts_a varchar, retrieved_contexts_b varchar)
    meta: {use_mixins: [python, procedure, reads_only]}

  update_run_dataset:
    type: procedure
    identifier: <% ctx.env.home %>.UPDATE_RUN_DATASET
    handler: evalhouse_procedures.datasets.run_updates.update_run_dataset
    signature:
      - {name: app_name, type: varchar}
      - {name: run_name, type: varchar}
      - {name: home, type: varchar, default: <% ctx.env.home %>}
    returns: variant
    meta: {use_mixins: [python, procedure]}

  delete_dataset:
    type: procedure
    identifier: <% ctx.env.home %>.DELETE_DATASET
    handler: evalhouse_procedures.datasets.editing.delete_dataset
    signature:
      - {name: dataset_name, type: varchar}
      - {name: purge, type: boolean, default: null}
      - {name: request_id, type: varchar, default: null}
      - {name: home, type: varchar, default: <% ctx.env.home %>}
    returns: variant
    meta: {use_mixins: [python, procedure]}

  # Metrics

  compute_metrics:
    type: procedure
    identifier: <% ctx.env.home %>.COMPUTE_METRICS
    handler: evalhouse_procedures.scoring.scoring_jobs.compute_metrics
    signature:
      - {name: app_name, type: varchar}
      - {name: run_name, type: varchar}
      - {name: metrics, type: variant}
      - {name: options, type: variant, default: null}
      - {name: home, type: varchar, default: <% ctx.env.home %>}
    returns: variant
    meta: {use_mixins: [python, procedure]}

  score_runs:
    type: procedure
    identifier: <% ctx.env.home %>.SCORE_RUNS
    handler: evalhouse_procedures.scoring.several_runs.score_runs
    signature:
      - {name: app_name, type: varchar}
      - {name: run_names, type: variant}
      - {name: metrics, type: variant}
      - {name: options, type: variant, default: null}
      - {name: home, type: varchar, default: <% ctx.env.home %>}
    returns: variant
    meta: {use_mixins: [python, procedure]}

  get_metric_versions:
    type: procedure
    identifier: <% ctx.env.home %>.GET_METRIC_VERSIONS
    handler: evalhouse_procedures.scoring.metric_versions.get_metric_versions
    signature:
      - {name: app_name, type: varchar}
      - {name: run_name, type: varchar}
      - {name: home, type: varchar, default: <% ctx.env.home %>}
    returns: table(metric varchar, version varchar, score_set varchar, replaced_at timestamp_ntz, definition varchar)
    meta: {use_mixins: [python, procedure, reads_only]}

  restore_metric:
    type: procedure
    identifier: <% ctx.env.home %>.RESTORE_METRIC
    handler: evalhouse_procedures.scoring.metric_versions.restore_metric
    signature:
      - {name: app_name, type: varchar}
      - {name: run_name, type: varchar}
      - {name: metric, type: varchar}
      - {name: version, type: varchar}
      - {name: home, type: varchar, default: <% ctx.env.home %>}
    returns: variant
    meta: {use_mixins: [python, procedure]}

  estimate_metrics:
    type: procedure
    identifier: <% ctx.env.home %>.ESTIMATE_METRICS
    handler: evalhouse_procedures.scoring.judge_requests.estimate_metrics
    signature:
      - {name: app_name, type: varchar}
      - {name: run_name, type: varchar}
      - {name: metrics, type: variant}
      - {name: options, type: variant, default: null}
      - {name: home, type: varchar, default: <% ctx.env.home %>}
    returns: >-
      table(metric varchar, model varchar, records bigint, calls bigint, cache_hits bigint, prompt_tokens bigint,
      completion_tokens bigint, credits float)
    meta: {use_mixins: [python, procedure]}

  register_metric:
    type: procedure
    identifier: <% ctx.env.home %>.REGISTER_METRIC
    handler: evalhouse_procedures.scoring.registry.register_metric
    signature:
      - {name: name, type: varchar}
      - {name: definition, type: variant}
      - {name: replace, type: boolean, default: null}
      - {name: home, type: varchar, default: <% ctx.env.home %>}
    returns: variant
    meta: {use_mixins: [python, procedure]}

  list_metrics:
    type: procedure
    identifier: <% ctx.env.home %>.LIST_METRICS
    handler: evalhouse_procedures.scoring.registry.list_metrics
    signature:
      - {name: home, type: varchar, default: <% ctx.env.home %>}
    returns: >-
      table(metric varchar, scope varchar, kind varchar, partition_type varchar, higher_is_better boolean,
      min_score float, max_score float, needs varchar, definition varchar)
    meta: {use_mixins: [python, procedure, reads_only]}

  get_judge_usage:
    type: procedure
    identifier: <% ctx.env.home %>.GET_JUDGE_USAGE
    handler: evalhouse_procedures.scoring.usage.get_judge_usage
    signature:
      - {name: app_name, type: varchar}
      - {name: run_name, type: varchar}
      - {name: home, type: varchar, default: <% ctx.env.home %>}
    returns: >-
      table(metric varchar, model varchar, calls bigint, failed_calls bigint, prompt_tokens bigint,
      completion_tokens bigint, credits float)
    meta: {use_mixins: [python, procedure, reads_only]}

  get_run_logs:
    type: procedure
    identifier: <% ctx.env.home %>.GET_RUN_LOGS
    handler: evalhouse_procedures.runs.status.get_run_logs
    signature:
      - {name: app_name, type: varchar}
      - {name: run_name, type: varchar}
      - {name: home, type: varchar, default: <% ctx.env.home %>}
    returns: table(logged_at timestamp_ntz, severity varchar, message varchar)
    meta: {use_mixins: [python, procedure, reads_only]}

  judge_agreement:
    type: procedure
    identifier: <% ctx.env.home %>.JUDGE_AGREEMENT
    handler: evalhouse_procedures.scoring.agreement.judge_agreement
    signature:
      - {name: app_name, type: varchar}
      - {name: run_name, type: varchar}
      - {name: metric, type: varchar}
      - {name: labels, type: varchar}
      - {name: threshold, type: float, default: null}
      - {name: worst, type: integer, default: null}
      - {name: versus, type: varchar, default: null}
      - {name: home, type: varchar, default: <% ctx.env.home %>}
    returns: variant
    meta: {use_mixins: [python, procedure, reads_only]}

  run_scoring_job:
    type: procedure
    identifier: <% ctx.env.home %>.RUN_SCORING_JOB
    handler: evalhouse_procedures.scoring.scoring_jobs.run_scoring_job
    signature:
      - {name: job_id, type: varchar}
      - {name: home, type: varchar, default: <% ctx.env.home %>}
    returns: variant
    meta: {use_mixins: [python, procedure]}

  get_unscored:
    type: procedure
    identifier: <% ctx.env.home %>.GET_UNSCORED
    handler: evalhouse_procedures.scoring.client_jobs.get_unscored
    signature:
      - {name: app_name, type: varchar}
      - {name: run_name, type: varchar}
      - {name: metrics, type: variant}
      - {name: options, type: variant, default: null}
      - {name: home, type: varchar, default: <% ctx.env.home %>}
    returns: table(metric varchar, version varchar, record_id varchar, content_hash varchar, selected varchar)
    meta: {use_mixins: [python, procedure, reads_only]}

  save_scores:
    type: procedure
    identifier: <% ctx.env.home %>.SAVE_SCORES
    handler: evalhouse_procedures.scoring.client_jobs.save_scores
    signature:
      - {name: app_name, type: varchar}
      - {name: run_name, type: varchar}
      - {name: job_id, type: varchar}
      - {name: results_table, type: varchar, default: null}
      - {name: finished, type: variant, default: null}
      - {name: call_id, type: varchar, default: null}
      - {name: results_rows, type: variant, default: null}
      - {name: home, type: varchar, default: <% ctx.env.home %>}
    returns: variant
    meta: {use_mixins: [python, procedure]}

  judge_prompt:
    type: function
    identifier: <% ctx.env.home %>.JUDGE_PROMPT
    handler: evalhouse_udfs.metrics.handlers.judge_prompts
    signature:
      - {name: definition, type: varchar}
      - {name: selected, type: varchar}
    returns: varchar
    meta: {use_mixins: [python]}

  metric_calls:
    type: function
    identifier: <% ctx.env.home %>.METRIC_CALLS
    handler: evalhouse_udfs.metrics.handlers.metric_calls
    signature:
      - {name: definition, type: varchar}
      - {name: selected, type: varchar}
    returns: varchar
    meta: {use_mixins: [python]}

  metric_outcome:
    type: function
    identifier: <% ctx.env.home %>.METRIC_OUTCOME
    handler: evalhouse_udfs.metrics.handlers.metric_outcomes
    signature:
      - {name: definition, type: varchar}
      - {name: selected, type: varchar}
      - {name: reply, type: varchar}
    returns: varchar
    meta: {use_mixins: [python]}

  # Comparison

  compare_runs:
    type: procedure
    identifier: <% ctx.env.home %>.COMPARE_RUNS
    handler: evalhouse_procedures.comparison.summary.compare_runs
    signature:
      - {name: app_name, type: varchar}
      - {name: baseline, type: varchar}
      - {name: candidate, type: varchar}
      - {name: options, type: variant, default: null}
      - {name: home, type: varchar, default: <% ctx.env.home %>}
    returns: >-
      table(metric varchar, higher_is_better boolean, mean_delta float, ci_lower float, ci_upper float, p_value float,
      n_regressed integer, n_items integer, mean_a float, mean_b float, n_pairs integer, n_inputs integer,
      n_improved integer, n_unscored_a integer, n_unscored_b integer, p_adjusted float, verdict varchar,
      min_detectable float, config_match varchar, n_matched integer, n_new integer, n_missing integer,
      n_without_input integer, n_clusters integer, lost_coverage float, warning varchar,
      n_regressed_cases integer, n_improved_cases integer, n_partly_scored integer, n_new_cases integer,
      n_missing_cases integer, n_retired integer, n_relabelled integer, n_reworded integer, n_crashed integer,
      n_unscored integer, n_gaps integer, n_not_applicable integer, n_unsampled integer, corrected_by varchar,
      n_labelled integer, judge_delta float, judge_ci_lower float, judge_ci_upper float, judge_weight float,
      scale varchar,
      changed_params varchar)
    meta: {use_mixins: [python, procedure, reads_only]}

  compare_items:
    type: procedure
    identifier: <% ctx.env.home %>.COMPARE_ITEMS
    handler: evalhouse_procedures.comparison.items.compare_items
    signature:
      - {name: app_name, type: varchar}
      - {name: baseline, type: varchar}
      - {name: candidate, type: varchar}
      - {name: metric, type: varchar}
      - {name: selection, type: variant, default: null}
      - {name: options, type: variant, default: null}
      - {name: home, type: varchar, default: <% ctx.env.home %>}
    returns: >-
      table(input varchar, score_a float, score_b float, delta float, regressed boolean, row_status varchar,
      input_id varchar, record_id_a varchar, record_id_b varchar, output_a varchar, output_b varchar, error_a varchar,
      error_b varchar, status_a varchar, status_b varchar, explanation_a varchar, explanation_b varchar,
      session_id_a varchar, session_id_b varchar, ground_truth_output_a varchar, ground_truth_output_b varchar,
      retrieved_contexts_a varchar, retrieved_contexts_b varchar, tool_calls_a varchar, tool_calls_b varchar,
      ground_truth_tool_calls_a varchar, ground_truth_tool_calls_b varchar)
    meta: {use_mixins: [python, procedure, reads_only]}

  compare_slices:
    type: procedure
    identifier: <% ctx.env.home %>.COMPARE_SLICES
    handler: evalhouse_procedures.comparison.summary.compare_slices
    signature:
      - {name: app_name, type: varchar}
      - {name: baseline, type: varchar}
      - {name: candidate, type: varchar}
      - {name: slice_by, type: varchar}
      - {name: options, type: variant, default: null}
      - {name: home, type: varchar, default: <% ctx.env.home %>}
    returns: >-
      table(slice varchar, metric varchar, higher_is_better boolean, mean_delta float, ci_lower float, ci_upper float,
      p_value float, n_regressed integer, n_items integer, mean_a float, mean_b float, n_pairs integer,
      n_inputs integer, n_improved integer, n_unscored_a integer, n_unscored_b integer, p_adjusted float,
      verdict varchar, min_detectable float, config_match varchar, n_matched integer, n_new integer,
      n_missing integer, n_without_input integer, n_clusters integer, lost_coverage float, warning varchar,
      n_regressed_cases integer, n_improved_cases integer, n_partly_scored integer, n_new_cases integer,
      n_missing_cases integer, n_retired integer, n_relabelled integer, n_reworded integer, n_crashed integer,
      n_unscored integer, n_gaps integer, n_not_applicable integer, n_unsampled integer, corrected_by varchar,
      n_labelled integer, judge_delta float, judge_ci_lower float, judge_ci_upper float, judge_weight float,
      scale varchar,
      changed_params varchar)
    meta: {use_mixins: [python, procedure, reads_only]}

  compare_configs:
    type: procedure
    identifier: <% ctx.env.home %>.COMPARE_CONFIGS
    handler: evalhouse_procedures.comparison.configs.compare_configs
    signature:
      - {name: app_name, type: varchar}
      - {name: baseline, type: varchar}
      - {name: candidate, type: varchar}
      - {name: options, type: variant, default: null}
      - {name: home, type: varchar, default: <% ctx.env.home %>}
    returns: variant
    meta: {use_mixins: [python, procedure, reads_only]}

  evaluate:
    type: procedure
    identifier: <% ctx.env.home %>.EVALUATE
    handler: evalhouse_procedures.evaluation.evaluating.evaluate
    signature:
      - {name: app_name, type: varchar}
      - {name: source, type: variant}
      - {name: metrics, type: variant, default: null}
      - {name: against, type: varchar, default: null}
      - {name: margins, type: variant, default: null}
      - {name: options, type: variant, default: null}
      - {name: raise_unless_pass, type: boolean, default: null}
      - {name: home, type: varchar, default: <% ctx.env.home %>}
    returns: variant
    meta: {use_mixins: [python, procedure]}

  score_and_gate:
    type: procedure
    identifier: <% ctx.env.home %>.SCORE_AND_GATE
    handler: evalhouse_procedures.evaluation.early_stopping.score_and_gate
    signature:
      - {name: app_name, type: varchar}
      - {name: baseline, type: varchar, default: null}
      - {name: candidate, type: varchar, default: null}
      - {name: margins, type: variant, default: null}
      - {name: options, type: variant, default: null}
      - {name: raise_unless_pass, type: boolean, default: null}
      - {name: home, type: varchar, default: <% ctx.env.home %>}
    returns: variant
    meta: {use_mixins: [python, procedure]}

  check_gate:
    type: procedure
    identifier: <% ctx.env.home %>.CHECK_GATE
    handler: evalhouse_procedures.comparison.gating.check_gate
    signature:
      - {name: app_name, type: varchar}
      - {name: baseline, type: varchar, default: null}
      - {name: candidate, type: varchar, default: null}
      - {name: margins, type: variant, default: null}
      - {name: options, type: variant, default: null}
      - {name: raise_unless_pass, type: boolean, default: null}
      - {name: home, type: varchar, default: <% ctx.env.home %>}
    returns: variant
    meta: {use_mixins: [python, procedure, reads_only]}

  diff_rows:
    type: procedure
    identifier: <% ctx.env.home %>.DIFF_ROWS
    handler: evalhouse_procedures.comparison.diff_rows.diff_rows
    signature:
      - {name: app_name, type: varchar}
      - {name: baseline, type: varchar}
      - {name: candidate, type: varchar}
      - {name: filters, type: variant, default: null}
      - {name: options, type: variant, default: null}
      - {name: home, type: varchar, default: <% ctx.env.home %>}
    returns: table()
    meta: {use_mixins: [python, procedure, reads_only]}

  export_diff:
    type: procedure
    identifier: <% ctx.env.home %>.EXPORT_DIFF
    handler: evalhouse_procedures.comparison.diff_rows.export_diff
    signature:
      - {name: app_name, type: varchar}
      - {name: baseline, type: varchar}
      - {name: candidate, type: varchar}
      - {name: stage_file, type: varchar}
      - {name: filters, type: variant, default: null}
      - {name: options, type: variant, default: null}
      - {name: home, type: varchar, default: <% ctx.env.home %>}
    returns: variant
    meta: {use_mixins: [python, procedure]}

  leaderboard:
    type: procedure
    identifier: <% ctx.env.home %>.LEADERBOARD
    handler: evalhouse_procedures.comparison.leaderboard.leaderboard
    signature:
      - {name: app_name, type: varchar, default: null}
      - {name: label, type: varchar, default: null}
      - {name: confidence, type: float, default: null}
      - {name: run_names, type: variant, default: null}
      - {name: home, type: varchar, default: <% ctx.env.home %>}
    returns: >-
      table(app_name varchar, app_version varchar, run_name varchar, label varchar, status varchar, metric varchar,
      higher_is_better boolean, mean float, ci_lower float, ci_upper float, coverage float, n_scored integer,
      n_records integer, n_inputs integer, n_errors integer, mean_latency float, mean_tokens float, mean_cost float,
      cost_currency varchar, metric_version varchar, run_records integer, shared_mean float, n_shared integer,
      params varchar, p95_latency float, p_against_best float, tied_with_best boolean, on_frontier boolean,
      judge varchar, scale varchar)
    meta: {use_mixins: [python, procedure, reads_only]}

  compare_candidates:
    type: procedure
    identifier: <% ctx.env.home %>.COMPARE_CANDIDATES
    handler: evalhouse_procedures.comparison.sweeps.compare_candidates
    signature:
      - {name: app_name, type: varchar}
      - {name: baseline, type: varchar}
      - {name: candidates, type: variant}
      - {name: margins, type: variant, default: null}
      - {name: options, type: variant, default: null}
      - {name: home, type: varchar, default: <% ctx.env.home %>}
    returns: variant
    meta: {use_mixins: [python, procedure, reads_only]}

  slice_run:
    type: procedure
    identifier: <% ctx.env.home %>.SLICE_RUN
    handler: evalhouse_procedures.comparison.run_slices.slice_run
    signature:
      - {name: app_name, type: varchar}
      - {name: run_name, type: varchar}
      - {name: slice_by, type: varchar}
      - {name: confidence, type: float, default: null}
      - {name: home, type: varchar, default: <% ctx.env.home %>}
    returns: >-
      table(slice varchar, metric varchar, higher_is_better boolean, mean float, ci_lower float, ci_upper float,
      coverage float, n_scored integer, n_records integer, n_inputs integer, n_errors integer, scale varchar)
    meta: {use_mixins: [python, procedure, reads_only]}

  # Releases

  promote_run:
    type: procedure
    identifier: <% ctx.env.home %>.PROMOTE_RUN
    handler: evalhouse_procedures.releases.aliases.promote_run
    signature:
      - {name: app_name, type: varchar}
      - {name: run_name, type: varchar}
      - {name: alias, type: varchar, default: null}
      - {name: note, type: varchar, default: null}
      - {name: home, type: varchar, default: <% ctx.env.home %>}
    returns: variant
    meta: {use_mixins: [python, procedure]}

  undo_promotion:
    type: procedure
    identifier: <% ctx.env.home %>.UNDO_PROMOTION
    handler: evalhouse_procedures.releases.aliases.undo_promotion
    signature:
      - {name: app_name, type: varchar}
      - {name: alias, type: varchar, default: null}
      - {name: request_id, type: varchar, default: null}
      - {name: home, type: varchar, default: <% ctx.env.home %>}
    returns: variant
    meta: {use_mixins: [python, procedure]}

  drop_alias:
    type: procedure
    identifier: <% ctx.env.home %>.DROP_ALIAS
    handler: evalhouse_procedures.releases.aliases.drop_alias
    signature:
      - {name: app_name, type: varchar}
      - {name: alias, type: varchar}
      - {name: request_id, type: varchar, default: null}
      - {name: home, type: varchar, default: <% ctx.env.home %>}
    returns: variant
    meta: {use_mixins: [python, procedure]}

  get_promotions:
    type: procedure
    identifier: <% ctx.env.home %>.GET_PROMOTIONS
    handler: evalhouse_procedures.releases.aliases.get_promotions
    signature:
      - {name: app_name, type: varchar}
      - {name: alias, type: varchar, default: null}
      - {name: home, type: varchar, default: <% ctx.env.home %>}
    returns: >-
      table(alias varchar, promotion integer, run_name varchar, app_version varchar, state varchar, note varchar,
      promoted_at timestamp_ntz, promoted_by varchar, withdrawn_at timestamp_ntz, withdrawn_by varchar)
    meta: {use_mixins: [python, procedure, reads_only]}

  # Pairwise judging

  judge_pairs:
    type: procedure
    identifier: <% ctx.env.home %>.JUDGE_PAIRS
    handler: evalhouse_procedures.pairwise.pair_jobs.judge_pairs
    signature:
      - {name: app_name, type: varchar}
      - {name: baseline, type: varchar}
      - {name: candidate, type: varchar}
      - {name: name, type: varchar}
      - {name: criteria, type: varchar}
      - {name: options, type: variant, default: null}
      - {name: home, type: varchar, default: <% ctx.env.home %>}
    returns: variant
    meta: {use_mixins: [python, procedure]}

  estimate_pairs:
    type: procedure
    identifier: <% ctx.env.home %>.ESTIMATE_PAIRS
    handler: evalhouse_procedures.pairwise.pair_jobs.estimate_pairs
    signature:
      - {name: app_name, type: varchar}
      - {name: baseline, type: varchar}
      - {name: candidate, type: varchar}
      - {name: name, type: varchar}
      - {name: criteria, type: varchar}
      - {name: options, type: variant, default: null}
      - {name: home, type: varchar, default: <% ctx.env.home %>}
    returns: >-
      table(metric varchar, model varchar, records bigint, calls bigint, cache_hits bigint, prompt_tokens bigint,
      completion_tokens bigint, credits float)
    meta: {use_mixins: [python, procedure]}

  get_history:
    type: procedure
    identifier: <% ctx.env.home %>.GET_HISTORY
    handler: evalhouse_procedures.releases.release_history.get_history
    signature:
      - {name: app_name, type: varchar}
      - {name: alias, type: varchar, default: null}
      - {name: metrics, type: variant, default: null}
      - {name: releases, type: integer, default: null}
      - {name: confidence, type: float, default: null}
      - {name: home, type: varchar, default: <% ctx.env.home %>}
    returns: >-
      table(metric varchar, promotion integer, run_name varchar, app_version varchar, promoted_at timestamp_ntz,
      higher_is_better boolean, mean float, ci_lower float, ci_upper float, n_shared integer, own_mean float,
      n_inputs integer, coverage float, dataset_name varchar, dataset_version integer, dataset_changed boolean,
      metric_version varchar, metric_changed boolean)
    meta: {use_mixins: [python, procedure, reads_only]}

  record_gate:
    type: procedure
    identifier: <% ctx.env.home %>.RECORD_GATE
    handler: evalhouse_procedures.releases.recorded_gates.record_gate
    signature:
      - {name: app_name, type: varchar}
      - {name: baseline, type: varchar, default: null}
      - {name: candidate, type: varchar, default: null}
      - {name: margins, type: variant, default: null}
      - {name: options, type: variant, default: null}
      - {name: raise_unless_pass, type: boolean, default: null}
      - {name: request_id, type: varchar, default: null}
      - {name: home, type: varchar, default: <% ctx.env.home %>}
    returns: variant
    meta: {use_mixins: [python, procedure]}

  get_verdicts:
    type: procedure
    identifier: <% ctx.env.home %>.GET_VERDICTS
    handler: evalhouse_procedures.releases.recorded_gates.get_verdicts
    signature:
      - {name: app_name, type: varchar}
      - {name: run_name, type: varchar, default: null}
      - {name: home, type: varchar, default: <% ctx.env.home %>}
    returns: >-
      table(asked_at timestamp_ntz, run_name varchar, baseline varchar, verdict varchar, reason varchar, margins varchar,
      floors varchar, dataset_name varchar, dataset_version integer, asked_by varchar, verdict_id varchar)
    meta: {use_mixins: [python, procedure, reads_only]}

  # Labels

  add_labels:
    type: procedure
    identifier: <% ctx.env.home %>.ADD_LABELS
    handler: evalhouse_procedures.labels.adding.add_labels
    signature:
      - {name: app_name, type: varchar}
      - {name: run_name, type: varchar}
      - {name: name, type: varchar}
      - {name: source_table, type: varchar}
      - {name: labeller, type: varchar, default: null}
      - {name: column_names, type: variant, default: null}
      - {name: home, type: varchar, default: <% ctx.env.home %>}
    returns: variant
    meta: {use_mixins: [python, procedure]}

  add_label:
    type: procedure
    identifier: <% ctx.env.home %>.ADD_LABEL
    handler: evalhouse_procedures.labels.one_label.add_label
    signature:
      - {name: app_name, type: varchar}
      - {name: run_name, type: varchar}
      - {name: name, type: varchar}
      - {name: record_id, type: varchar}
      - {name: score, type: float}
      - {name: comment, type: varchar, default: null}
      - {name: labeller, type: varchar, default: null}
      - {name: home, type: varchar, default: <% ctx.env.home %>}
    returns: variant
    meta: {use_mixins: [python, procedure]}

  add_feedback:
    type: procedure
    identifier: <% ctx.env.home %>.ADD_FEEDBACK
    handler: evalhouse_procedures.labels.one_label.add_feedback
    signature:
      - {name: app_name, type: varchar}
      - {name: run_name, type: varchar}
      - {name: record_id, type: varchar}
      - {name: positive, type: boolean}
      - {name: comment, type: varchar, default: null}
      - {name: labeller, type: varchar, default: null}
      - {name: app_version, type: varchar, default: null}
      - {name: home, type: varchar, default: <% ctx.env.home %>}
    returns: variant
    meta: {use_mixins: [python, procedure]}

  get_labels:
    type: procedure
    identifier: <% ctx.env.home %>.GET_LABELS
    handler: evalhouse_procedures.labels.listing.get_labels
    signature:
      - {name: app_name, type: varchar}
      - {name: run_name, type: varchar}
      - {name: name, type: varchar, default: null}
      - {name: home, type: varchar, default: <% ctx.env.home %>}
    returns: >-
      table(record_id varchar, label_name varchar, labeller varchar, score float, comment varchar,
      labelled_at timestamp_ntz)
    meta: {use_mixins: [python, procedure, reads_only]}

  remove_labels:
    type: procedure
    identifier: <% ctx.env.home %>.REMOVE_LABELS
    handler: evalhouse_procedures.labels.listing.remove_labels
    signature:
      - {name: app_name, type: varchar}
      - {name: run_name, type: varchar}
      - {name: name, type: varchar}
      - {name: labeller, type: varchar, default: null}
      - {name: record_ids, type: variant, default: null}
      - {name: home, type: varchar, default: <% ctx.env.home %>}
    returns: variant
    meta: {use_mixins: [python, procedure]}

  draw_for_review:
    type: procedure
    identifier: <% ctx.env.home %>.DRAW_FOR_REVIEW
    handler: evalhouse_procedures.comparison.review_draw.draw_for_review
    signature:
      - {name: app_name, type: varchar}
      - {name: baseline, type: varchar}
      - {name: candidate, type: varchar}
      - {name: labels, type: varchar}
      - {name: cases, type: integer, default: null}
      - {name: margin, type: float, default: null}
      - {name: options, type: variant, default: null}
      - {name: home, type: varchar, default: <% ctx.env.home %>}
    returns: >-
      table(run_name varchar, record_id varchar, input varchar, output varchar, ground_truth_output varchar,
      retrieved_contexts array, tool_calls array, place integer, turn integer, needs_label boolean,
      cases_needed integer)
    meta: {use_mixins: [python, procedure, reads_only]}

  # Traces

  ingest_spans:
    type: procedure
    identifier: <% ctx.env.home %>.INGEST_SPANS
    handler: evalhouse_procedures.ingestion.spans.span_tables.ingest_spans
    signature:
      - {name: app_name, type: varchar}
      - {name: run_name, type: varchar}
      - {name: spans_table, type: varchar}
      - {name: app_version, type: varchar, default: null}
      - {name: mapping, type: variant, default: null}
      - {name: home, type: varchar, default: <% ctx.env.home %>}
    returns: variant
    meta: {use_mixins: [python, procedure]}

  append_spans:
    type: procedure
    identifier: <% ctx.env.home %>.APPEND_SPANS
    handler: evalhouse_procedures.ingestion.spans.live_spans.append_spans
    signature:
      - {name: app_name, type: varchar}
      - {name: app_version, type: varchar}
      - {name: run_name, type: varchar}
      - {name: writer, type: varchar}
      - {name: spans, type: varchar, default: null}
      - {name: spans_table, type: varchar, default: null}
      - {name: home, type: varchar, default: <% ctx.env.home %>}
    returns: variant
    meta: {use_mixins: [python, procedure]}

  derive_records:
    type: procedure
    identifier: <% ctx.env.home %>.DERIVE_RECORDS
    handler: evalhouse_procedures.ingestion.spans.live_spans.derive_records
    signature:
      - {name: app_name, type: varchar, default: null}
      - {name: run_name, type: varchar, default: null}
      - {name: writer, type: varchar, default: null}
      - {name: home, type: varchar, default: <% ctx.env.home %>}
    returns: variant
    meta: {use_mixins: [python, procedure]}

  import_events:
    type: procedure
    identifier: <% ctx.env.home %>.IMPORT_EVENTS
    handler: evalhouse_procedures.ingestion.events.import_events
    signature:
      - {name: app_name, type: varchar}
      - {name: run_name, type: varchar}
      - {name: agent, type: varchar}
      - {name: agent_type, type: varchar, default: null}
      - {name: source_run, type: varchar, default: null}
      - {name: agent_version, type: varchar, default: null}
      - {name: since, type: varchar, default: null}
      - {name: until, type: varchar, default: null}
      - {name: app_version, type: varchar, default: null}
      - {name: mapping, type: variant, default: null}
      - {name: home, type: varchar, default: <% ctx.env.home %>}
    returns: variant
    meta: {use_mixins: [python, procedure]}

  import_evaluation:
    type: procedure
    identifier: <% ctx.env.home %>.IMPORT_EVALUATION
    handler: evalhouse_procedures.ingestion.evaluations.import_evaluation
    signature:
      - {name: app_name, type: varchar}
      - {name: run_name, type: varchar}
      - {name: agent, type: varchar}
      - {name: source_run, type: varchar}
      - {name: agent_type, type: varchar, default: null}
      - {name: app_version, type: varchar, default: null}
      - {name: home, type: varchar, default: <% ctx.env.home %>}
    returns: variant
    meta: {use_mixins: [python, procedure]}

  ground_truth_fields:
    type: function
    identifier: <% ctx.env.home %>.GROUND_TRUTH_FIELDS
    handler: evalhouse_udfs.spans.span_handlers.derive_ground_truth_fields
    signature:
      - {name: ground_truth, type: varchar}
    returns: varchar
    meta: {use_mixins: [python]}

  copy_traces:
    type: procedure
    identifier: <% ctx.env.home %>.COPY_TRACES
    handler: evalhouse_procedures.ingestion.spans.trace_runs.copy_traces
    signature:
      - {name: app_name, type: varchar}
      - {name: source_run, type: varchar}
      - {name: run_name, type: varchar}
      - {name: llm_judge_name, type: varchar, default: null}
      - {name: home, type: varchar, default: <% ctx.env.home %>}
    returns: variant
    meta: {use_mixins: [python, procedure]}

  get_record_spans:
    type: procedure
    identifier: <% ctx.env.home %>.GET_RECORD_SPANS
    handler: evalhouse_procedures.browsing.record_view.get_record_spans
    signature:
      - {name: app_name, type: varchar}
      - {name: run_name, type: varchar}
      - {name: record_id, type: varchar}
      - {name: home, type: varchar, default: <% ctx.env.home %>}
    returns: >-
      table(POSITION bigint, DEPTH bigint, TRACE_ID varchar, SPAN_ID varchar, PARENT_SPAN_ID varchar, SPAN_NAME varchar,
      SPAN_TYPE varchar, STARTED_AT timestamp_ntz, LATENCY float, INPUT varchar, OUTPUT varchar, ERROR varchar,
      RETRIEVED_CONTEXTS array, MODEL varchar, TOTAL_TOKENS bigint, COST float, DROPPED_ATTRIBUTES bigint,
      ATTRIBUTES object)
    meta: {use_mixins: [python, procedure, reads_only]}

  record_fields:
    type: function
    identifier: <% ctx.env.home %>.RECORD_FIELDS
    handler: evalhouse_udfs.spans.span_handlers.derive_record_fields
    signature:
      - {name: spans, type: varchar}
    returns: varchar
    meta: {use_mixins: [python]}

  record_outline:
    type: function
    identifier: <% ctx.env.home %>.RECORD_OUTLINE
    handler: evalhouse_udfs.spans.span_handlers.derive_record_outline
    signature:
      - {name: spans, type: varchar}
    returns: varchar
    meta: {use_mixins: [python]}

  span_fields:
    type: function
    identifier: <% ctx.env.home %>.SPAN_FIELDS
    handler: evalhouse_udfs.spans.span_handlers.derive_span_fields
    signature:
      - {name: span, type: varchar}
    returns: varchar
    meta: {use_mixins: [python]}

  score_fields:
    type: function
    identifier: <% ctx.env.home %>.SCORE_FIELDS
    handler: evalhouse_udfs.spans.span_handlers.derive_score_fields
    signature:
      - {name: spans, type: varchar}
      - {name: lowest, type: float}
    returns: varchar
    meta: {use_mixins: [python]}

  # Calling a Python app

  plan_invocation:
    type: procedure
    identifier: <% ctx.env.home %>.PLAN_INVOCATION
    handler: evalhouse_procedures.ingestion.invocations.python_app.plan_invocation
    signature:
      - {name: app_name, type: varchar}
      - {name: run_name, type: varchar}
      - {name: source_table, type: varchar, default: null}
      - {name: trials, type: integer, default: null}
      - {name: append, type: boolean, default: null}
      - {name: code, type: variant, default: null}
      - {name: mode, type: varchar, default: null}
      - {name: home, type: varchar, default: <% ctx.env.home %>}
    returns: variant
    meta: {use_mixins: [python, procedure]}

  get_remaining_calls:
    type: procedure
    identifier: <% ctx.env.home %>.GET_REMAINING_CALLS
    handler: evalhouse_procedures.ingestion.invocations.python_app.get_remaining_calls
    signature:
      - {name: app_name, type: varchar}
      - {name: run_name, type: varchar}
      - {name: home, type: varchar, default: <% ctx.env.home %>}
    returns: >-
      table(record_id varchar, input varchar, input_id varchar, session_id varchar, query_text varchar,
      retrieved_contexts varchar, metadata varchar)
    meta: {use_mixins: [python, procedure, reads_only]}

  report_invocation:
    type: procedure
    identifier: <% ctx.env.home %>.REPORT_INVOCATION
    handler: evalhouse_procedures.ingestion.invocations.python_app.report_invocation
    signature:
      - {name: app_name, type: varchar}
      - {name: run_name, type: varchar}
      - {name: job_id, type: varchar}
      - {name: state, type: varchar, default: null}
      - {name: warning, type: varchar, default: null}
      - {name: home, type: varchar, default: <% ctx.env.home %>}
    returns: variant
    meta: {use_mixins: [python, procedure]}

  # Monitors

  create_monitor:
    type: procedure
    identifier: <% ctx.env.home %>.CREATE_MONITOR
    handler: evalhouse_procedures.monitors.managing.create_monitor
    signature:
      - {name: app_name, type: varchar}
      - {name: monitor_name, type: varchar}
      - {name: agent, type: varchar}
      - {name: metrics, type: variant}
      - {name: agent_type, type: varchar, default: null}
      - {name: agent_version, type: varchar, default: null}
      - {name: schedule, type: varchar, default: null}
      - {name: sample_rate, type: float, default: null}
      - {name: max_credits_per_day, type: float, default: null}
      - {name: since, type: varchar, default: null}
      - {name: warehouse, type: varchar, default: null}
      - {name: home, type: varchar, default: <% ctx.env.home %>}
    returns: variant
    meta: {use_mixins: [python, procedure]}

  list_monitors:
    type: procedure
    identifier: <% ctx.env.home %>.LIST_MONITORS
    handler: evalhouse_procedures.monitors.managing.list_monitors
    signature:
      - {name: app_name, type: varchar, default: null}
      - {name: home, type: varchar, default: <% ctx.env.home %>}
    returns: >-
      table(app_name varchar, monitor_name varchar, state varchar, agent varchar, metrics varchar, schedule varchar,
      task_name varchar, last_outcome varchar, last_error varchar, sample_rate float, max_credits_per_day float,
      last_run_at timestamp_ntz)
    meta: {use_mixins: [python, procedure, reads_only]}

  suspend_monitor:
    type: procedure
    identifier: <% ctx.env.home %>.SUSPEND_MONITOR
    handler: evalhouse_procedures.monitors.managing.suspend_monitor
    signature:
      - {name: app_name, type: varchar}
      - {name: monitor_name, type: varchar}
      - {name: home, type: varchar, default: <% ctx.env.home %>}
    returns: variant
    meta: {use_mixins: [python, procedure]}

  resume_monitor:
    type: procedure
    identifier: <% ctx.env.home %>.RESUME_MONITOR
    handler: evalhouse_procedures.monitors.managing.resume_monitor
    signature:
      - {name: app_name, type: varchar}
      - {name: monitor_name, type: varchar}
      - {name: home, type: varchar, default: <% ctx.env.home %>}
    returns: variant
    meta: {use_mixins: [python, procedure]}

  drop_monitor:
    type: procedure
    identifier: <% ctx.env.home %>.DROP_MONITOR
    handler: evalhouse_procedures.monitors.managing.drop_monitor
    signature:
      - {name: app_name, type: varchar}
      - {name: monitor_name, type: varchar}
      - {name: home, type: varchar, default: <% ctx.env.home %>}
    returns: variant
    meta: {use_mixins: [python, procedure]}

  run_monitor:
    type: procedure
    identifier: <% ctx.env.home %>.RUN_MONITOR
    handler: evalhouse_procedures.monitors.rounds.run_monitor
    signature:
      - {name: app_name, type: varchar}
      - {name: monitor_name, type: varchar}
      - {name: home, type: varchar, default: <% ctx.env.home %>}
    returns: variant
    meta: {use_mixins: [python, procedure]}

  get_metrics_over_time:
    type: procedure
    identifier: <% ctx.env.home %>.GET_METRICS_OVER_TIME
    handler: evalhouse_procedures.monitors.metrics_over_time.get_metrics_over_time
    signature:
      - {name: app_name, type: varchar}
      - {name: run_name, type: varchar}
      - {name: grain, type: varchar, default: null}
      - {name: home, type: varchar, default: <% ctx.env.home %>}
    returns: >-
      table(metric varchar, period_start timestamp_ntz, mean_score float, standard_error float,
      higher_is_better boolean, records integer, errors integer, scored integer, not_applicable integer,
      failed integer)
    meta: {use_mixins: [python, procedure, reads_only]}

  # Checking an installation

  doctor:
    type: procedure
    identifier: <% ctx.env.home %>.DOCTOR
    handler: evalhouse_procedures.doctor.checklist.doctor
    signature:
      - {name: judge, type: varchar, default: null}
      - {name: agent, type: varchar, default: null}
      - {name: agent_type, type: varchar, default: null}
      - {name: client_version, type: varchar, default: null}
      - {name: home, type: varchar, default: <% ctx.env.home %>}
    returns: table(name varchar, status varchar, detail varchar, fix varchar)
    meta: {use_mixins: [python, procedure]}

  # Browsing

  list_apps:
    type: procedure
    identifier: <% ctx.env.home %>.LIST_APPS
    handler: evalhouse_procedures.browsing.overviews.list_apps
    signature:
      - {name: home, type: varchar, default: <% ctx.env.home %>}
    returns: table(app_name varchar, runs integer, last_run_at timestamp_ntz)
    meta: {use_mixins: [python, procedure, reads_only]}

  get_score_distribution:
    type: procedure
    identifier: <% ctx.env.home %>.GET_SCORE_DISTRIBUTION
    handler: evalhouse_procedures.browsing.overviews.get_score_distribution
    signature:
      - {name: app_name, type: varchar}
      - {name: run_name, type: varchar}
      - {name: home, type: varchar, default: <% ctx.env.home %>}
    returns: table(metric varchar, bin_start float, bin_end float, scores integer)
    meta: {use_mixins: [python, procedure, reads_only]}

  list_metadata:
    type: procedure
    identifier: <% ctx.env.home %>.LIST_METADATA
    handler: evalhouse_procedures.browsing.overviews.list_metadata
    signature:
      - {name: app_name, type: varchar}
      - {name: run_name, type: varchar}
      - {name: home, type: varchar, default: <% ctx.env.home %>}
    returns: table(name varchar, records integer, distinct_values integer)
    meta: {use_mixins: [python, procedure, reads_only]}

  describe_record:
    type: procedure
    identifier: <% ctx.env.home %>.DESCRIBE_RECORD
    handler: evalhouse_procedures.browsing.record_view.describe_record
    signature:
      - {name: app_name, type: varchar}
      - {name: run_name, type: varchar}
      - {name: record_id, type: varchar}
      - {name: home, type: varchar, default: <% ctx.env.home %>}
    returns: variant
    meta: {use_mixins: [python, procedure, reads_only]}

  find_records:
    type: procedure
    identifier: <% ctx.env.home %>.FIND_RECORDS
    handler: evalhouse_procedures.browsing.record_search.find_records
    signature:
      - {name: app_name, type: varchar}
      - {name: run_name, type: varchar}
      - {name: selection, type: variant, default: null}
      - {name: home, type: varchar, default: <% ctx.env.home %>}
    returns: variant
    meta: {use_mixins: [python, procedure, reads_only]}

  get_conversations:
    type: procedure
    identifier: <% ctx.env.home %>.GET_CONVERSATIONS
    handler: evalhouse_procedures.browsing.record_view.get_conversations
    signature:
      - {name: app_name, type: varchar}
      - {name: run_name, type: varchar}
      - {name: session_ids, type: variant}
      - {name: home, type: varchar, default: <% ctx.env.home %>}
    returns: table(session_id varchar, record_id varchar, input varchar, output varchar, error varchar)
    meta: {use_mixins: [python, procedure, reads_only]}

  get_activity:
    type: procedure
    identifier: <% ctx.env.home %>.GET_ACTIVITY
    handler: evalhouse_procedures.browsing.activity.get_activity
    signature:
      - {name: run_ids, type: variant, default: null}
      - {name: home, type: varchar, default: <% ctx.env.home %>}
    returns: variant
    meta: {use_mixins: [python, procedure, reads_only]}

  get_last_gate:
    type: procedure
    identifier: <% ctx.env.home %>.GET_LAST_GATE
    handler: evalhouse_procedures.browsing.last_gate.get_last_gate
    signature:
      - {name: app_name, type: varchar}
      - {name: run_name, type: varchar}
      - {name: home, type: varchar, default: <% ctx.env.home %>}
    returns: variant
    meta: {use_mixins: [python, procedure, reads_only]}

  # The viewer in Snowsight. It runs with its owner's rights, so only `evalhouse deploy --ui` installs it.
  # That command puts the files of client/evalhouse/viewer/entry/ at the root of the project that it deploys.

  viewer:
    type: streamlit
    identifier: <% ctx.env.home %>.VIEWER
    title: Evalhouse
    main_file: streamlit_app.py
    runtime_name: SYSTEM$WAREHOUSE_RUNTIME
    artifacts:
      - {src: client/evalhouse/, dest: ./, ignore: [__pycache__, entry]}
      - {src: core/evalhouse_core/, dest: ./, ignore: [__pycache__]}
      - {src: udfs/evalhouse_udfs/, dest: ./, ignore: [__pycache__]}
