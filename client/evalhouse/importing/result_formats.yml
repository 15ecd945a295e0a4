# The files of other tools, in the order in which they are tried. `ResultFormat` explains the keys. Each value in
# `detect`, `rows`, `run`, `fields`, `scores` and `metadata` is a JMESPath, which may call those of path_functions.py.

- name: promptfoo
  detect: results.version && results.results[0].vars != null
  rows: results.results
  <<: &promptfoo_row
    run: [_file.name, _file.path, provider.label || provider.id, prompt.label, promptIdx]
    fields:
      input: only(vars) || prompt.raw
      output: response.output
      # The assertions are what is expected of a case. If they change, the case is relabelled.
      ground_truth_output: >-
        [
          map(&pick(@, ['type', 'value', 'threshold', 'weight', 'transform', 'assert']), testCase.assert || `[]`),
          when(testCase.threshold != null, {threshold: testCase.threshold})
        ][]
        | when(length(@) == `1` && @[0].type == 'equals' && length(@[0]) == `2`, @[0].value) || @ || `null`
      # A failed assertion has an `error` too. Reason 2 is a failed call.
      error: when(failureReason == `2`, error || 'Failed') || response.error || when(!response, error)
      latency: divide(when(!(response.cached), latencyMs), `1000`)
      num_prompt_tokens: response.tokenUsage.prompt
      num_completion_tokens: response.tokenUsage.completion
      num_tokens: response.tokenUsage.total
      cost: cost || `null`
      model: provider.id
    # An assertion whose grader failed has a score of 0.
    scores: >-
      when(!(gradingResult.componentResults[?metadata.graderError]),
        merge(namedScores || `{}`, {score: score, success: success}))
    scales: {".*": proportion}
    metadata: testCase.metadata

- name: promptfoo
  detect: has(@, ['vars', 'promptIdx', 'testIdx', 'success'])
  <<: *promptfoo_row

- name: Inspect
  detect: version && eval.task && status
  rows: samples
  run: [_document.eval.model, _document.eval.task, _file.name, _file.path]
  fields:
    input_id: id
    input: question(input)
    output: not_null(output.completion, answer(output.choices[0].message))
    ground_truth_output: target || `null`
    error: error.message
    latency: working_time
    # `output.usage` is only that of an agent's last call.
    num_prompt_tokens: only(pick(model_usage, [_document.eval.model])).input_tokens
    num_completion_tokens: only(pick(model_usage, [_document.eval.model])).output_tokens
    num_tokens: only(pick(model_usage, [_document.eval.model])).total_tokens
    model: output.model
  scores: map_values(&value, scores)
  grades: {C: 1, P: 0.5, I: 0, N: 0}
  scales: {"f1|exact|match|includes|pattern|answer|choice": proportion}
  metadata: metadata

- name: DeepEval
  detect: has(testRunData || @, ['testCases', 'metricsScores'])
  rows: (testRunData || @).[testCases, conversationalTestCases][]
  run: [_file.name, _file.path]
  fields:
    input: input || question(turns)
    output: not_null(actualOutput, answer(turns))
    ground_truth_output: expectedOutput || expectedOutcome
    retrieved_contexts: retrievalContext
    ground_truth_contexts: context
    tool_calls: "toolsCalled[].{name: name, arguments: inputParameters}"
    ground_truth_tool_calls: "expectedTools[].{name: name, arguments: inputParameters}"
    latency: completionTime
    num_prompt_tokens: inputTokenCount
    num_completion_tokens: outputTokenCount
    cost: tokenCost
  scores: >-
    merge(by_name(metricsData, &name, &when(!error, score)), {success: when(!(metricsData[?error]), success)})
  # DeepEval has turned some of its metrics around. A file shows the direction, by which side of the threshold passes.
  directions: >-
    by_name(metricsData[?!error && success != null && (score > threshold || score < threshold)],
      &name, &(success == (score > threshold)))
  scales:
    "Bias|Toxicity|Hallucination|Misuse|PII Leakage|Role Violation|Noise Sensitivity.*": bounded
    ".*": proportion
  metadata: metadata || additionalMetadata

- name: lm-evaluation-harness
  detect: has(@, ['doc_id', 'doc', 'filtered_resps'])
  file_name: samples_(?P<task>.+)_(?P<time>\d{4}-\d\d-\d\dT[\d.-]+)\.jsonl.*
  run: [_file.folder, _file.time || _file.name, _file.time || _file.path]
  same_record: "[doc_id, doc_hash || doc]"  # Each filter has a row of its own.
  fields:
    input: only(doc)
    output: when(type(resps[0][0]) == 'string', resps[0][0]) || when(!resps, filtered_resps[0])
    ground_truth_output: target
  # For a metric of a whole task, such as BLEU or a classifier's F1, a row holds a list of ingredients and no score.
  scores: >-
    add_suffix(
      map_values(&when(type(@) == 'number' || type(@) == 'boolean' || type(@[0]) == 'boolean', @),
        when(metrics, pick(@, metrics)) || omit(@, ['doc_id', 'doc', 'target', 'arguments', 'resps', 'filtered_resps',
          'filter', 'metrics', 'doc_hash', 'prompt_hash', 'target_hash'])),
      when(filter != 'none', filter))
  ignored: "(perplexity|bypass)(,.*)?"  # Under `perplexity` is a log-likelihood.
  scales: {"(acc|acc_norm|acc_bytes|acc_mutual_info|exact_match)(,.*)?": proportion}
  metadata: "{task: _file.task}"

- name: lm-evaluation-harness  # The summary that it writes beside the samples.
  detect: has(@, ['results', 'configs', 'n-shot'])
  rows: "`[]`"

- name: Ragas
  detect: >-
    has(@, ['user_input', 'response']) &&
    keys(pick(@, ['retrieved_contexts', 'reference', 'answer_relevancy', 'rubrics']))
  columns: [user_input, response, retrieved_contexts, reference]
  run: [_file.name, _file.path]
  fields:
    input: user_input
    output: response
    ground_truth_output: reference
    retrieved_contexts: retrieved_contexts || retrieved_context_ids
    ground_truth_contexts: reference_contexts || reference_context_ids
  scores: >-
    omit(@, ['', 'Unnamed: 0', 'index', 'id', 'user_input', 'response', 'reference', 'retrieved_contexts',
      'reference_contexts', 'retrieved_context_ids', 'reference_context_ids', 'multi_responses', 'rubrics',
      'persona_name', 'query_style', 'query_length'])
  grades: {pass: 1, fail: 0}  # Those of a DiscreteMetric.
  scales:
    "noise_sensitivity.*": error_rate
    "answer_relevancy|answer_similarity|semantic_similarity": cosine
    ? "faithfulness.*|.*context_(precision.*|recall|entity_recall|utilization|relevance)|answer_(accuracy|correctness)\
      |(factual_correctness|rouge_score).*|bleu_score|chrf_score|exact_match|string_present|non_llm_string_similarity\
      |summary_score|nv_accuracy|.*response_groundedness"
    : proportion
  metadata: pick(@, ['persona_name', 'query_style', 'query_length'])

- name: Langfuse  # One trace, as its page downloads it.
  detect: trace.id && observations != null
  rows: "[merge({scores: scores, observations: observations}, trace)]"
  <<: &langfuse_trace
    fields:
      input: question(decode(input))
      output: answer(decode(output))
      error: "(observations[?level == 'ERROR' && !parentObservationId] | [0].[statusMessage || 'ERROR'])[0]"
      latency: latency
      cost: totalCost
    scores: >-
      by_name(scores[?name && !observationId && (!dataType || dataType == 'NUMERIC' || dataType == 'BOOLEAN')],
        &name, &value)
    metadata: &langfuse_metadata "{session: sessionId, release: release, version: version}"

- name: Langfuse  # Traces, as its API returns them.
  detect: has(@, ['id', 'timestamp', 'htmlPath'])
  <<: *langfuse_trace

- name: Langfuse  # The table of traces. Each score has a column, with a list of its values.
  detect: has(@, ['id', 'timestamp', 'userId', 'sessionId', 'bookmarked', 'input', 'output'])
  columns: [timestamp, userId, sessionId, bookmarked]
  rows: "[map_values(&decode(@), @)]"
  fields:
    input: question(input)
    output: answer(output)
  scores: &langfuse_score_columns >-
    map_values(&when(type(@[0]) == 'number', @), omit(@, ['input', 'output', 'metadata', 'tags']))
  metadata: *langfuse_metadata

- name: Langfuse  # Observations, of which each root is a request.
  detect: has(@, ['traceId', 'parentObservationId', 'startTime', 'type'])
  columns: [traceId, parentObservationId, startTime]
  rows: "[map_values(&decode(@), @)][?to_string(isRootObservation) == 'true' || !parentObservationId]"
  fields:
    input: question(input)
    output: answer(output)
    error: when(level == 'ERROR', statusMessage || 'ERROR')
    latency: seconds_between(startTime, endTime)
  scores: *langfuse_score_columns
  metadata: *langfuse_metadata

- name: LangSmith
  detect: has(@, ['id', 'run_type']) && (has(@, ['inputs']) || parent_run_id)
  columns: [run_type, inputs, outputs]
  rows: "[@][?!parent_run_id]"
  run: [session_name || session_id]
  fields:
    input_id: reference_example_id
    input: question(decode(inputs))
    output: answer(decode(outputs))
    error: error
    latency: seconds_between(start_time, end_time)
    num_prompt_tokens: prompt_tokens
    num_completion_tokens: completion_tokens
    cost: total_cost
  scores: map_values(&avg, decode(feedback_stats))
  metadata: "{thread: decode(extra).metadata.[thread_id || session_id || conversation_id] | [0]}"

- name: chat
  # With an answer beside them, the messages are only a request.
  detect: >-
    messages[0].role && has(messages[0], ['content']) &&
    !pick(@, ['answer', 'choices', 'completion', 'output', 'response'])
  rows: >-
    turns(messages, [messages[].content[] | [?is_error].tool_use_id, messages[?status == 'error'].tool_call_id][])
  fields:
    input: input
    output: output
    tool_calls: tool_calls
    conversation_id: when(turn, join(':', [_file.name, to_string(_file.number), digest]))
    turn: turn
  metadata: _document.metadata
