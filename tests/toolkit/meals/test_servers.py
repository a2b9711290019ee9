"""The ways in which real servers and models depart from OpenAI's, each played by the mock."""

import io
import json
import math

import pytest
from PIL import Image

from mock_llm import RICE, MockLLM, Reply, failure, foods, says
from portion_toolkit.errors import InputError
from portion_toolkit.meals.detector import Detector

ANSWER = json.dumps({"foods": [RICE]})
DRAFT = json.dumps({"foods": [RICE | {"name": "barley"}]})


@pytest.fixture
def ask(tmp_path):
    """The names that one detector finds in each of some photos, and the requests that it made."""

    def ask(*replies, photos=1):
        paths = [tmp_path / f"{n}.png" for n in range(photos)]
        for n, path in enumerate(paths):
            Image.new("RGB", (56, 56), (n, 0, 0)).save(path)
        with MockLLM(*replies) as server:
            detect = Detector(server.url, "qwen3-vl", cache=tmp_path)
            return [food.name for path in paths for food in detect(path)], [each.json for each in server.requests]

    return ask


@pytest.mark.parametrize("draft", [DRAFT, '{"foods": []}', '{"foods": [...]}'], ids=["draft", "empty", "prompt"])
@pytest.mark.parametrize(
    "form",
    [
        "<|channel>thought\nMaybe {draft}. No.<channel|>```json\n{answer}\n```",
        "[THINK]Maybe {draft}[/THINK]{bare}",
        "◁think▷Maybe {draft}◁/think▷{bare}",
        "<|channel|>analysis<|message|>{draft}<|end|><|channel|>final<|message|>{answer}",
        "@@ponder\n{draft}\n@@done. Final answer: {answer}",
    ],
    ids=["gemma", "mistral", "kimi", "harmony", "unknown marker"],
)
def test_the_answer_is_what_follows_any_thinking(ask, form, draft):
    assert ask(says(form.format(draft=draft, answer=ANSWER, bare=json.dumps([RICE]))))[0] == ["rice"]


def test_the_prompt_quoted_after_the_answer_is_not_an_answer(ask):
    assert ask(says(ANSWER + '\nThat is the form {"foods": [...]}.'))[0] == ["rice"]


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (says(f"<|channel>thought\nMaybe {DRAFT}"), "still thinking"),
        (says(f"<|channel>thought\nMaybe {DRAFT}<channel|>I cannot tell."), "instead of JSON"),
        (says(f"Maybe {DRAFT}. No: {ANSWER[:-9]}"), "broken or cut off"),
        (says("", reasoning_content=f"Maybe {DRAFT}, or"), "empty"),
    ],
)
def test_a_draft_never_stands_in_for_a_missing_answer(ask, reply, cause):
    with pytest.raises(InputError, match=cause):
        ask(reply)


@pytest.mark.parametrize(
    "reply",
    [
        says("", reasoning_content=ANSWER),
        says(None, reasoning=ANSWER),
        says([{"type": "text", "text": ANSWER[:20]}, {"type": "text", "text": ANSWER[20:]}], reasoning=DRAFT),
        says([{"type": "text", "text": ANSWER}, {"type": "thinking", "text": DRAFT}]),
    ],
)
def test_the_answer_is_found_in_parts_or_in_a_reasoning_field(ask, reply):
    names, requests = ask(reply)
    assert names == ["rice"] and len(requests) == 1


def test_a_model_that_only_thinks_under_a_schema_is_asked_without_one(ask):
    def reply(request):
        return says("" if "response_format" in request.json else ANSWER, reasoning_content=f"Maybe {DRAFT}")

    names, requests = ask(reply, photos=2)
    assert names == ["rice"] * 2 and len(requests) == 3


def test_ollama_gets_a_limit_and_a_temperature_that_it_reads(ask):
    (request,) = ask(foods())[1]
    assert (request["max_tokens"], request["temperature"]) == (8192, 0) and "max_completion_tokens" not in request


@pytest.mark.parametrize("size", [(4032, 3024), (480, 640), (500, 500), (3000, 500)])
def test_pixel_boxes_hold_on_a_server_that_resizes_to_its_own_range_of_tokens(tmp_path, size):
    def reply(request):
        width, height = Image.open(io.BytesIO(request.photo)).size
        tokens = width * height / 28**2
        scale = math.sqrt(min(max(tokens, 1024), 1275) / tokens)
        width, height = (round(side * scale / 28) * 28 for side in (width, height))
        return foods(RICE | {"box": [round(width * 0.1), round(height * 0.2), width // 2, height // 2]})

    Image.new("L", size).save(tmp_path / "photo.jpg")
    with MockLLM(reply) as server:
        (rice,) = Detector(server.url, "qwen2.5vl:7b", cache=tmp_path)(tmp_path / "photo.jpg")
    assert rice.box == pytest.approx((0.1, 0.2, 0.5, 0.5), abs=0.002)


GEMINI = Reply(json.dumps([{"error": {"message": "Request contains an invalid argument."}}]).encode(), 400)
VLLM = failure(400, "This model's maximum context length is 4096 tokens. However, you requested 8192 output tokens.")
OPENAI = {
    "max_tokens": failure(400, "'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead."),
    "temperature": failure(400, "'temperature' does not support 0 with this model."),
}


@pytest.mark.parametrize(
    ("refusals", "kept"),
    [
        ({"response_format": GEMINI}, {"temperature", "max_tokens"}),
        ({"max_tokens": VLLM, "max_completion_tokens": VLLM}, {"temperature", "response_format"}),
        (OPENAI, {"max_completion_tokens", "response_format"}),
    ],
    ids=["gemini", "vllm", "openai"],
)
def test_only_the_settings_that_a_server_refuses_are_left_out(ask, refusals, kept):
    def reply(request):
        return next((refusal for name, refusal in refusals.items() if name in request.json), foods(RICE))

    names, requests = ask(reply, photos=2)
    assert names == ["rice"] * 2 and len(requests) == len(refusals) + 2
    assert requests[-1].keys() - {"model", "messages"} == kept


def test_a_photo_that_is_refused_however_it_is_asked_costs_the_others_no_setting(tmp_path):
    Image.new("L", (56, 56)).save(photo := tmp_path / "photo.png")
    with MockLLM(GEMINI) as server:
        detect = Detector(server.url, "gemini", cache=tmp_path)
        with pytest.raises(InputError, match="invalid argument"):
            detect(photo)
        server.replies = [foods(RICE)]
        assert detect(photo)
    assert server.requests[-1].json == server.requests[0].json
