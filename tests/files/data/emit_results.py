"""Write the files in tools/ by running the real evaluation tools against a scripted model on loopback.

From the repository's root, run `python -m tests.files.data.emit_results NAME` for each name in TOOLS, in an environment
that has the tool. docs/importing-results.md has the versions.

The model `good` doubles every number rightly. The model `bad` gets 2 wrong, and its server refuses 3.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from zipfile import ZipFile

from tests.support import offline

TARGET = Path(__file__).resolve().parent / "tools"
CASES = {f"Twice {number}?": str(2 * number) for number in (1, 2, 3)}
QUIET = {
    "PROMPTFOO_DISABLE_TELEMETRY": "1",
    "PROMPTFOO_DISABLE_UPDATE": "1",
    "PROMPTFOO_DISABLE_SHARING": "1",
    "PROMPTFOO_DISABLE_REMOTE_GENERATION": "1",
    "PROMPTFOO_CONFIG_DIR": ".promptfoo",
    "DEEPEVAL_TELEMETRY_OPT_OUT": "1",
    "DEEPEVAL_RESULTS_FOLDER": "results",
    "RAGAS_DO_NOT_TRACK": "true",
    "HF_HUB_OFFLINE": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HOME": "hub",
    "OPENAI_API_KEY": "none",
    "LOCAL_API_KEY": "none",
}


class DoublingModel(BaseHTTPRequestHandler):
    """An OpenAI-compatible server. Every reply takes 100 + 10 tokens."""

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        number = int(re.findall(r"Twice (\d)", str(request["messages"]))[-1])
        is_bad = request["model"] == "bad"
        message = {"role": "assistant", "content": "5" if is_bad and number == 2 else str(2 * number)}
        reply = {"id": "reply", "created": 1, "model": request["model"], "object": "chat.completion"}
        reply["choices"] = [{"index": 0, "finish_reason": "stop", "message": message}]
        reply["usage"] = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110}
        status, body = (400, {"error": {"message": "Refused."}}) if is_bad and number == 3 else (200, reply)
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


def promptfoo(url):
    """Needs `promptfoo` on the PATH. It reports that its telemetry is off, so run it with no network but loopback."""
    tests = [
        {
            "vars": {"question": question},
            "metadata": {"topic": "sums"},
            "assert": [{"type": "equals", "value": answer, "metric": "right"}, {"type": "regex", "value": r"\d"}],
        }
        for question, answer in CASES.items()
    ]
    providers = [
        {"id": f"openai:chat:{name}", "label": name, "config": {"apiBaseUrl": url}} for name in ("good", "bad")
    ]
    prompts = [{"raw": "{{question}}", "label": "plain"}, {"raw": "Be brief. {{question}}", "label": "brief"}]
    for name, config in {
        "promptfoo_good.json": {"providers": providers[:1], "prompts": prompts[:1]},
        "promptfoo_bad.json": {"providers": providers[1:], "prompts": prompts[1:]},
        "promptfoo_grid.jsonl": {"providers": providers, "prompts": prompts},
    }.items():
        Path("config.json").write_text(json.dumps(config | {"tests": tests}))
        subprocess.run(["promptfoo", "eval", "-c", "config.json", "-o", name, "--no-cache", "--no-table"], check=False)
        (TARGET / name).write_text(Path(name).read_text().replace(os.getcwd(), ""))


def inspect(url):
    """Needs inspect-ai and openai."""
    from inspect_ai import Task, eval
    from inspect_ai.dataset import Sample
    from inspect_ai.scorer import Score, includes, match, mean, scorer

    @scorer(metrics={"*": [mean()]})
    def shape():
        async def score(state, target):
            return Score(value={"length": len(state.output.completion), "is_number": state.output.completion.isdigit()})

        return score

    samples = [Sample(question, target=answer, metadata={"topic": "sums"}) for question, answer in CASES.items()]
    for model, form, epochs in (("good", "json", 1), ("bad", "eval", 2)):
        task = Task(samples, scorer=[match(), includes(), shape()], name="sums", epochs=epochs, fail_on_error=False)
        (log,) = eval(task, f"openai-api/local/{model}", model_base_url=url, log_format=form, display="none")
        shutil.copy(log.location, f"log.{form}")
    shutil.copy("log.json", TARGET / "inspect_good.json")
    with ZipFile("log.eval") as written, ZipFile(TARGET / "inspect_bad.eval", "w") as kept:
        for member in written.infolist():  # Its tracebacks name the folders of the machine that ran it.
            kept.writestr(member, re.sub(rb"/[\w./-]*/(lib/python)", rb"\1", written.read(member.filename)))


def deepeval(_):
    """Needs deepeval."""
    from deepeval import evaluate
    from deepeval.evaluate import AsyncConfig, ErrorConfig
    from deepeval.metrics import ExactMatchMetric, PatternMatchMetric
    from deepeval.test_case import LLMTestCase, ToolCall

    def call(number):
        return [ToolCall(name="double", input_parameters={"number": number})]

    cases = [
        LLMTestCase(
            input=question,
            actual_output=output,
            expected_output=answer if place < 3 else None,  # Without it, Exact Match raises.
            retrieval_context=["Doubling adds a number to itself."],
            tools_called=call(place),
            expected_tools=call(place),
            completion_time=1.5,
            metadata={"topic": "sums"},
        )
        for place, ((question, answer), output) in enumerate(zip(CASES.items(), "256", strict=True), 1)
    ]
    metrics = [ExactMatchMetric(), PatternMatchMetric(r"\d")]
    evaluate(cases, metrics, async_config=AsyncConfig(run_async=False), error_config=ErrorConfig(ignore_errors=True))
    shutil.copy(next(Path("results").iterdir()), TARGET / "deepeval.json")


def ragas(_):
    """Needs ragas, rapidfuzz, rouge-score and langchain-community<0.4."""
    from ragas import EvaluationDataset, evaluate
    from ragas.metrics import ExactMatch, NonLLMContextRecall, RougeScore

    contexts = {"retrieved_contexts": ["Doubling.", "It's adding."], "reference_contexts": ["Doubling."]}
    rows = [
        {"user_input": question, "response": output, "reference": answer} | contexts
        for (question, answer), output in zip(CASES.items(), "256", strict=True)
    ]
    frame = evaluate(EvaluationDataset.from_list(rows), [ExactMatch(), NonLLMContextRecall(), RougeScore()]).to_pandas()
    frame.to_csv(TARGET / "ragas.csv")
    frame.to_json(TARGET / "ragas.jsonl", orient="records", lines=True)


def lm_eval(url):
    """Needs lm-eval[api]."""
    from lm_eval.__main__ import cli_evaluate

    Path("sums.jsonl").write_text("\n".join(json.dumps({"question": q, "answer": a}) for q, a in CASES.items()))
    filters = {"strict": r"= (\d+)", "loose": r"(\d+)"}
    task = {
        "task": "sums",
        "dataset_path": "json",
        "dataset_kwargs": {"data_files": {"test": "sums.jsonl"}},
        "test_split": "test",
        "output_type": "generate_until",
        "doc_to_text": "{{question}}",
        "doc_to_target": "{{answer}}",
        "metric_list": [{"metric": "exact_match"}],
        "filter_list": [
            {"name": name, "filter": [{"function": "regex", "regex_pattern": pattern}, {"function": "take_first"}]}
            for name, pattern in filters.items()
        ],
    }
    Path("sums.yaml").write_text(json.dumps(task))
    sys.argv[1:] = (
        f"--model local-chat-completions --model_args model=good,base_url={url}/chat/completions --apply_chat_template "
        "--include_path . --tasks sums --log_samples --output_path results"
    ).split()
    cli_evaluate()
    shutil.copy(next(Path("results").rglob("samples_*")), TARGET / "lm_eval.jsonl")


TOOLS = {tool.__name__: tool for tool in (promptfoo, inspect, deepeval, ragas, lm_eval)}

if __name__ == "__main__":
    offline.enforce()
    os.environ.update(QUIET)
    TARGET.mkdir(exist_ok=True)
    server = ThreadingHTTPServer(("127.0.0.1", 0), DoublingModel)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        TOOLS[sys.argv[1]](f"http://127.0.0.1:{server.server_port}/v1")
