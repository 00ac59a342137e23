"""`backscroll eval`: dataset parsing, case generation, judging and metrics."""

import asyncio
import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

from backscroll.cli.main import app
from backscroll.core.errors import BackscrollError
from backscroll.core.models.answers import Outcome
from backscroll.evaluation.dataset import EvaluationCase, read_cases
from backscroll.evaluation.metrics import build_report
from backscroll.evaluation.runner import CaseResult
from tests.chat_builders import create_chat, make_message
from tests.fakes.cohere import FakeCohere
from tests.fakes.openai import FakeOpenAI, quote_first_source

SLUG_QUESTION = "Does anybody know what keeps slugs away from young lettuce?"
HISTORY = [
    make_message(1, "Ana", SLUG_QUESTION),
    make_message(2, "Ben", "Copper tape around the beds keeps slugs off", reply_to=1),
    make_message(3, "Chen", "Which variety are you growing there, exactly?", reply_to=1),
    make_message(4, "Eva", "The greenhouse key hangs behind the water barrel", minute=600),
    make_message(5, "Dmitri", "Should tomatoes be watered early every morning?", minute=1200),
    make_message(6, "Ben", "Tomatoes should be watered early every morning", minute=1201, reply_to=5),
]
ANSWERABLE_CASE = {"chat": "Gardeners", "question": "Where hangs the greenhouse key?", "kind": "place", "evidence": [4]}
UNANSWERABLE_CASE = {"chat": "Gardeners", "question": "Quarterly submarine tariffs?", "evidence": []}


@pytest.fixture
async def server(database, database_url, monkeypatch, tmp_path):
    """Store HISTORY, configure fake providers in the environment, and yield the fake OpenAI server."""
    await create_chat(database, HISTORY)
    monkeypatch.chdir(tmp_path)
    with FakeOpenAI() as openai, FakeCohere() as cohere:
        settings = {"DATABASE_URL": database_url, "EMBEDDING_MODEL": "openai:text-embedding-3-small"}
        for name, value in (settings | openai.environment | cohere.environment).items():
            monkeypatch.setenv(name, value)
        yield openai


async def run_cli(*arguments):
    """Run the CLI with `arguments` in a thread and return its stdout."""
    return (await asyncio.to_thread(CliRunner().invoke, app, arguments, catch_exceptions=False)).stdout


def write_jsonl(path, *records):
    """Write `records` to `path` as JSON Lines."""
    path.write_text("".join(f"{json.dumps(record)}\n" for record in records))


def read_jsonl(path):
    """Return the records of the JSON Lines file at `path`."""
    return [json.loads(line) for line in path.read_text().splitlines()]


def make_judge_responder(verdict):
    """Return a responder that gives `verdict` to judge prompts and quotes the first source otherwise."""
    return lambda request: verdict if '"reference"' in request.prompt else quote_first_source(request)


async def test_datasets_are_concatenated_and_the_run_preserves_their_order(server, tmp_path):
    write_jsonl(tmp_path / "a.jsonl", UNANSWERABLE_CASE, ANSWERABLE_CASE)
    write_jsonl(tmp_path / "b.jsonl", ANSWERABLE_CASE | {"kind": "mislabelled", "evidence": [999]})
    table = await run_cli("eval", "a.jsonl", "b.jsonl", "--model", "none", "--judge", "none", "--run-out", "run")
    assert re.search(r"^found@10 +50.0$", table, re.MULTILINE)
    assert re.search(r"^place +1 +100.0", table, re.MULTILINE)
    run = read_jsonl(tmp_path / "run")
    assert [line["answered"] for line in run] == [False, True, True]
    assert run[1]["message_ids"][0] == 4
    assert not server.chat_requests


async def test_models_are_compared_under_one_judge_and_never_see_the_labels(server, tmp_path):
    server.reply = make_judge_responder('{"verdict": "partly"}')
    write_jsonl(tmp_path / "q.jsonl", ANSWERABLE_CASE | {"answer": "LABEL", "hypothetical": "LABEL"})
    models = ["--model", "gpt-6-luna", "--model", "none", "--judge", "gpt-6.1-terra"]
    reports = json.loads(await run_cli("eval", "q.jsonl", *models, "--json", "--run-out", "run.jsonl"))
    model_metrics, no_model_metrics = reports["gpt-6-luna"]["overall"], reports["none"]["overall"]
    assert (model_metrics["written"], model_metrics["citation accuracy"], model_metrics["answer score"]) == (1, 100, 50)
    assert no_model_metrics.items() >= {"written": 0, "tokens a question": 0, "answer score": 50}.items()
    assert model_metrics["tokens a question"] > 0
    assert {chat.body["model"] for chat in server.chat_requests if "LABEL" in chat.prompt} == {"gpt-6.1-terra"}
    assert read_jsonl(tmp_path / "run.none.jsonl")[0]["outcome"] == "quoted"


@pytest.mark.parametrize("verdict", ["**Partly**.", '```json\n{"verdict": "partly", "why": "It om'])
async def test_verdict_is_read_from_a_judge_that_ignores_the_schema(server, tmp_path, verdict):
    server.reply = make_judge_responder(verdict)
    write_jsonl(tmp_path / "q.jsonl", ANSWERABLE_CASE | {"answer": "behind the barrel"})
    assert json.loads(await run_cli("eval", "q.jsonl", "--json"))["gpt-6-luna"]["overall"]["answer score"] == 50


async def test_unparsable_judge_reply_gives_no_score(server, tmp_path):
    server.reply = make_judge_responder("It is not correct, I think")
    write_jsonl(
        tmp_path / "q.jsonl",
        ANSWERABLE_CASE | {"answer": "behind the barrel"},
        UNANSWERABLE_CASE | {"evidence": [1], "answer": "none"},
    )
    overall = json.loads(await run_cli("eval", "q.jsonl", "--json"))["gpt-6-luna"]["overall"]
    assert (overall["answer score"], overall["not judged"]) == (None, 1)


@pytest.mark.parametrize(
    ("line", "options", "expected_error"),
    [
        (ANSWERABLE_CASE, ["--model", "gpt-misspelt"], "gpt-misspelt"),
        (ANSWERABLE_CASE, ["--run-out", "./q.jsonl"], "overwrite"),
        (ANSWERABLE_CASE, ["--run-out", "nowhere/run"], "Cannot write"),
        (ANSWERABLE_CASE, ["--make", "5"], "new file"),
        (ANSWERABLE_CASE | {"chat": "Sailors"}, [], "line 1: No chat is called 'Sailors'"),
    ],
)
async def test_invalid_input_is_reported_and_the_dataset_is_unchanged(server, tmp_path, line, options, expected_error):
    write_jsonl(tmp_path / "q.jsonl", line)
    with pytest.raises(BackscrollError, match=expected_error):
        await run_cli("eval", "q.jsonl", *options)
    assert read_jsonl(tmp_path / "q.jsonl") == [line]


async def test_generated_questions_are_paraphrased_without_access_to_the_reply(server, tmp_path):
    server.replies += ['{"question": "How do I stop slugs?"}', '{"answering": [1], "answer": "Copper tape"}']
    await run_cli("eval", "made.jsonl", "--make", "5")
    expected_case = {"question": "How do I stop slugs?", "evidence": [2], "answer": "Copper tape", "asked_in": 1}
    assert read_jsonl(tmp_path / "made.jsonl") == [expected_case | {"chat": "Gardeners", "kind": "reworded"}]
    assert "Copper" not in server.chat_requests[0].prompt


@pytest.mark.parametrize("paraphrase", [SLUG_QUESTION, "Does copper tape around the beds stop slugs?", None])
async def test_paraphrase_that_repeats_the_question_or_answer_is_dropped(server, tmp_path, paraphrase):
    server.replies += [json.dumps({"question": paraphrase}), '{"answering": [1], "answer": "Copper tape"}']
    with pytest.raises(BackscrollError, match="no question with a reply"):
        await run_cli("eval", "made.jsonl", "--make", "5")
    assert not (tmp_path / "made.jsonl").exists()


async def test_without_a_model_the_original_question_is_hidden_from_the_search(server, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.delenv("OPENAI_API_KEY")
        patch.delenv("OPENAI_BASE_URL")
        await run_cli("eval", "made.jsonl", "--make", "5")
    assert [(line["question"], line["evidence"]) for line in read_jsonl(tmp_path / "made.jsonl")] == [
        (SLUG_QUESTION, [2])
    ]
    await run_cli("eval", "made.jsonl", "--model", "none", "--judge", "none", "--run-out", "run")
    retrieved_ids = read_jsonl(tmp_path / "run")[0]["message_ids"]
    assert 2 in retrieved_ids
    assert 1 not in retrieved_ids


@given(
    st.lists(st.text(st.characters(codec="utf-8"), min_size=1).map("?{}?".format), min_size=1, max_size=3),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    st.sampled_from(["\n", "\r\n", "\r\n \r\n"]),
)
def test_dataset_parses_with_windows_encodings_and_line_endings(tmp_path, questions, encoding, line_ending):
    cases = [EvaluationCase(question=question, evidence=(1,)) for question in questions]
    (tmp_path / "q").write_bytes("".join(case.to_json_line() + line_ending for case in cases).encode(encoding))
    assert list(read_cases(tmp_path / "q").values()) == cases


@pytest.mark.parametrize(
    ("line", "expected_error"),
    [
        ('{"question": "Why?", "evidence": [1]', "one whole JSON object"),
        ("[1]", "one whole JSON object"),
        ('{"evidence": [1]}', '"question" is missing'),
        ('{"question": " ", "evidence": [1]}', '"question" must be'),
        ('{"question": "Why?", "evidence": null}', '"evidence" must be a list'),
        ('{"question": "Why?", "evidence": ["one"]}', '"evidence" must be a list'),
    ],
)
def test_invalid_line_is_reported_with_its_number(tmp_path, line, expected_error):
    (tmp_path / "q").write_text(f"{json.dumps(ANSWERABLE_CASE)}\n\n{line}\n")
    with pytest.raises(BackscrollError, match=f"line 3: .*{expected_error}"):
        read_cases(tmp_path / "q")


def test_metrics_rank_by_message_and_count_declines_by_retrieval_result():
    def make_result(evidence, outcome, cited_ids=()):
        case = EvaluationCase(question="?", evidence=evidence)
        return CaseResult(
            case, list(range(1, 61)), outcome, outcome != Outcome.NOTHING, None, cited_ids, 0, 0.2, 10, None
        )

    results = [
        make_result([3, 11], Outcome.WRITTEN, [[2, 3], [4]]),
        make_result([4], Outcome.NOTHING),
        make_result([50], Outcome.NOTHING),
        make_result([51], Outcome.QUOTED, [[51]]),
        make_result([], Outcome.WRITTEN, [[1], [2]]),
        *[make_result([], Outcome.NOTHING)] * 3,
    ]
    expected = {"found@3": 25, "found@10": 50, "found@50": 75, "recall@10": 37.5, "citation accuracy": 25}
    expected |= {"declined unanswerable": 75, "declined found": 50, "latency p95 ms": 200, "tokens a question": 10}
    assert build_report(results, with_model=True).overall.items() >= expected.items()
