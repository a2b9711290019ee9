import gzip
import io
import json
import logging
import os
import shutil
import socket
import subprocess
import sys
import threading
import traceback
from dataclasses import replace

import pytest
from PIL import ExifTags, Image

from mock_llm import HANG_UP, RICE, SILENCE, MockLLM, Reply, failure, foods, says
from portion_toolkit.errors import InputError
from portion_toolkit.food import Food
from portion_toolkit.io.threads import ahead
from portion_toolkit.meals.detector import Detector, EndpointError
from portion_toolkit.meals.endpoint import ATTEMPTS, Endpoint, key_variable

FOUND = [Food(name="rice", box=(0.1, 0.2, 0.6, 0.9), density=(0.6, 0.9))]
KEY = "sk-test-0123456789abcdef"


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture(autouse=True)
def waits(monkeypatch):
    asked = []
    monkeypatch.setattr(Endpoint, "_pause", lambda self, seconds: asked.append(seconds))
    return asked


@pytest.fixture
def photos(tmp_path):
    paths = [tmp_path / f"{n}.png" for n in range(8)]
    for n, path in enumerate(paths):
        Image.new("RGB", (280, 140), (n, 0, 0)).save(path)
    return paths


@pytest.fixture
def photo(photos):
    return photos[0]


def detector(server, **settings):
    return Detector(server.url, **{"model": "mock", "boxes": "xyxy-1000"} | settings)


@pytest.mark.parametrize(
    ("boxes", "written", "stated"),
    [
        ("xyxy-1000", [100, 200, 600, 900], "[xmin, ymin, xmax, ymax], normalized to 0-1000"),
        ("yxyx-1000", [200, 100, 900, 600], "[ymin, xmin, ymax, xmax], normalized to 0-1000"),
        ("xyxy-pixels", [126, 128.8, 756, 579.6], "in pixels of this 1260 x 644 image"),
        ("xyxy-fractions", [0.1, 0.2, 0.6, 0.9], "fractions"),
    ],
)
def test_each_convention_is_stated_and_gives_the_same_box(photo, boxes, written, stated):
    with MockLLM(foods(RICE | {"box": written})) as server:
        (rice,) = detector(server, boxes=boxes)(photo)
    assert rice.box == pytest.approx(FOUND[0].box, abs=1e-12) and replace(rice, box=FOUND[0].box) == FOUND[0]
    (request,) = server.requests
    assert request.path == "/v1/chat/completions"
    assert stated in request.prompt and stated in json.dumps(request.json["response_format"])


def test_the_schema_leaves_a_small_model_no_room_to_ramble(photo):
    with MockLLM(foods()) as server:
        detector(server)(photo)
    listing = server.requests[0].json["response_format"]["json_schema"]["schema"]["properties"]["foods"]
    fields = listing["items"]["properties"]
    assert listing["maxItems"] and fields["name"]["maxLength"] and listing["items"]["required"] == list(fields)
    assert fields["box"]["items"] == {"type": "integer", "minimum": 0, "maximum": 1000}


def test_a_convention_is_assumed_only_for_a_known_family():
    known = {"models/gemini-3-flash": "yxyx-1000", "qwen3-vl:8b": "xyxy-1000", "Qwen/Qwen2.5-VL-7B": "xyxy-pixels"}
    with MockLLM() as server:
        assert {model: Detector(server.url, model).identity["boxes"] for model in known} == known
        with pytest.raises(InputError, match="--llm-boxes"):
            Detector(server.url, "llava")


def test_grams_are_asked_for_and_kept_only_on_request(photo):
    with MockLLM(foods(RICE | {"mass_g": 180}), foods(RICE | {"mass_g": 180}), foods(RICE)) as server:
        assert detector(server)(photo)[0].mass_g is None
        assert detector(server, ask_grams=True)(photo)[0].mass_g == 180
        with pytest.raises(InputError, match="mass_g"):
            detector(server, ask_grams=True, model="forgetful")(photo)
    assert ["mass_g" in request.prompt for request in server.requests] == [False, True, True]


@pytest.mark.parametrize(
    "text",
    [
        f"```json\n{json.dumps({'foods': [RICE]})}\n```",
        f"Here is what I see [1]:\n{json.dumps([RICE])}\nEnjoy!",
        f'<think>Perhaps {{"foods": []}}</think>{json.dumps({"foods": [RICE]})}',
        json.dumps({"foods": [RICE, RICE]}),
    ],
    ids=["fenced", "in prose", "after thinking", "repeated"],
)
def test_json_is_found_however_it_is_wrapped(photo, text):
    with MockLLM(says(text)) as server:
        assert detector(server)(photo) == FOUND


def test_no_foods_is_an_answer(photo):
    with MockLLM(foods()) as server:
        assert detector(server)(photo) == detector(server)(photo) == []
    assert len(server.requests) == 1


def test_small_faults_are_mended(photo):
    odd = {"name": "\x1b[2Jpe\ud800as\u202e\n" + "x" * 500, "box": [-5, 0, 1010, 1000], "density": [0.9, 0.6]}
    with MockLLM(foods(odd, RICE | {"density": [600, 900]})) as server:
        peas, rice = detector(server)(photo)
    assert peas.name.isprintable() and len(peas.name) <= 120
    assert (peas.box, peas.density, rice.density) == ((0, 0, 1, 1), (0.6, 0.9), None)


UNUSABLE = {
    "cut off at the length limit": says('{"foods": [{"name": "ri', "length"),
    "broken or cut off": says(json.dumps({"foods": [RICE, RICE]})[:-20]),
    "refused: I cannot help": says(None, refusal="I cannot help"),
    "content filter": says("", "content_filter"),
    "refused: HTTP 400": failure(400, code="content_policy_violation"),
    "answered 'Sorry, no.' instead of JSON": says("Sorry, no."),
    "empty": says(None),
    'no list of "foods"': says('{"items": []}'),
    r"food 2 \(rice\): \[0, 0, 1400, 900\] is no box": foods(RICE, RICE | {"box": [0, 0, 1400, 900]}),
    r"\[600, 200, 100, 900\] is no box": foods(RICE | {"box": [600, 200, 100, 900]}),
    r"\[0.1, 0.2, 0.6, 0.9\] is no box.*--llm-boxes": foods(RICE | {"box": [0.1, 0.2, 0.6, 0.9]}),
    "not a list of 4 numbers": foods(RICE | {"box": [0, 0, float("nan"), 900]}),
    "no name": foods("rice"),
    "65 foods": foods(*[RICE] * 65),
    "JSON is broken": says('{"foods":' + "[" * 100_000),
    "reply is larger than 1 MB": says("x" * 5_000_000),
    "larger than 1 MB": Reply(gzip.compress(b" " * 5_000_000), headers={"Content-Encoding": "gzip"}),
}


@pytest.mark.parametrize("cause", UNUSABLE)
def test_an_unusable_reply_is_that_photos_error_and_is_paid_for_once(photos, cause):
    with MockLLM(UNUSABLE[cause], foods(RICE)) as server:
        for detect in (detector(server), detector(server)):
            with pytest.raises(InputError, match=cause) as error:
                detect(photos[0])
        assert len(server.requests) == 1
        assert detect(photos[1]) == FOUND
        shutil.rmtree(str(error.value).rpartition("delete ")[2])
        assert detect(photos[0]) == detect(photos[1]) == FOUND
    assert len(server.requests) == 3


@pytest.mark.parametrize("fault", [failure(429), failure(500), failure(503), failure(200), HANG_UP])
def test_passing_faults_are_retried_with_longer_waits(photo, waits, fault):
    with MockLLM(fault, fault, fault, foods(RICE)) as server:
        assert detector(server)(photo) == FOUND
    assert 0 < waits[0] <= waits[1] <= waits[2] and waits[2] >= 2 * waits[0]


def test_the_wait_that_a_server_asks_for_is_kept(photo, waits):
    details = [{"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "41.5s"}]
    gemini = Reply(json.dumps([{"error": {"code": 429, "message": "Slow down", "details": details}}]).encode(), 429)
    with MockLLM(gemini, failure(429, headers={"Retry-After": "17"}), foods(RICE)) as server:
        assert detector(server)(photo) == FOUND
    assert 41.5 < waits[0] < 44 and 17 < waits[1] < 20


def test_a_time_out_is_retried_and_named_but_not_cached(photo, waits):
    with MockLLM(SILENCE) as server:
        with pytest.raises(InputError, match=r"no reply within 0\.02 s"):
            detector(server, timeout_s=0.02)(photo)
        assert len(waits) == ATTEMPTS - 1
        server.replies = [foods(RICE)]
        assert detector(server)(photo) == FOUND


def test_a_server_that_fails_every_photo_stops_the_batch(photos):
    with MockLLM(failure(500, "out of memory")) as server:
        errors = [each.exception() for each in ahead(detector(server), photos, 1)]
    assert [type(error) for error in errors] == [InputError] * 2 + [EndpointError] * 6
    assert all("out of memory" in str(error) for error in errors)
    assert len(server.requests) == 3 * ATTEMPTS


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (failure(401), "wants a key: set PORTION_LLM_KEY_127_0_0_1_"),
        (failure(400, "API key not valid. Please pass a valid API key."), "wants a key"),
        (failure(404), "no model mock"),
        (failure(400, "Invalid model name"), "no model mock"),
        (failure(429, code="insufficient_quota"), "no quota"),
        (failure(429, headers={"Retry-After": "3600"}), "no quota"),
    ],
)
def test_a_fault_of_the_endpoint_stops_at_once(photos, reply, cause):
    with MockLLM(reply) as server:
        detect = detector(server)
        for photo in photos[:2]:
            with pytest.raises(EndpointError, match=cause):
                detect(photo)
    assert len(server.requests) == 1


def test_nothing_listening_stops_at_once(photo, waits):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        with pytest.raises(OSError, match="cannot be reached"):
            Detector(f"http://127.0.0.1:{reserved.getsockname()[1]}/v1", "gemini")(photo)
    assert not waits


def test_a_web_page_is_not_taken_for_an_answer(photo):
    with MockLLM(Reply(b"<html>Welcome</html>"), foods(RICE)) as server:
        with pytest.raises(InputError, match="not a chat completion"):
            detector(server)(photo)
        assert detector(server)(photo) == FOUND


def test_a_setting_that_the_server_lacks_is_left_out_from_then_on(photos):
    with MockLLM(failure(400, "response_format is not supported"), foods(RICE)) as server:
        detect = detector(server)
        assert detect(photos[0]) == detect(photos[1]) == FOUND
    assert ["response_format" in request.json for request in server.requests] == [True, False, False]


def test_the_photo_goes_upright_small_and_bare(tmp_path):
    image, exif = Image.new("RGB", (2000, 1000), "blue"), Image.Exif()
    image.paste("red", (0, 0, 1000, 1000))
    exif.update({ExifTags.Base.Orientation: 6, ExifTags.Base.Artist: "secret"})
    image.save(path := tmp_path / "secret.jpg", exif=exif, comment="secret", xmp=b"<secret/>")
    with MockLLM(foods()) as server:
        detector(server)(path)
    (request,) = server.requests
    sent = Image.open(io.BytesIO(request.photo))
    assert sent.size == (448, 896) and sent.getpixel((400, 10))[0] > 200 > sent.getpixel((10, 880))[0]
    assert not sent.getexif() and b"secret" not in request.photo and "secret" not in repr(request)


def test_a_broken_photo_is_not_sent(tmp_path, photo):
    photo.write_bytes(photo.read_bytes()[:60])
    with MockLLM(foods()) as server:
        for path in (photo, tmp_path / "missing.jpg"):
            with pytest.raises(InputError, match=path.name):
                detector(server)(path)
    assert not server.requests


def test_the_cache_goes_by_content_and_settings(tmp_path, photos):
    with MockLLM(foods(RICE)) as server, MockLLM(foods(RICE)) as other:
        detector(server)(photos[0])
        assert detector(server, connections=1)(shutil.copy(photos[0], tmp_path / "copy.png")) == FOUND
        assert len(server.requests) == 1
        shutil.copy(photos[1], photos[0])
        for each in (detector(server), detector(server, model="new"), detector(server, boxes="yxyx-1000")):
            each(photos[0])
        detector(other)(photos[0])
    assert (len(server.requests), len(other.requests)) == (4, 1)


def test_the_cache_is_private_and_survives_damage(photo, cache):
    with MockLLM(foods(RICE)) as server:
        detector(server)(photo)
        (kept,) = cache.rglob("*.json")
        kept.write_text("{")
        assert detector(server)(photo) == FOUND
    assert os.name != "posix" or kept.parent.stat().st_mode & 0o077 == 0


def test_connections_are_all_used_and_never_exceeded_and_copies_share_one_request(photos):
    pairs, lock, open_now, most = threading.Barrier(2, timeout=30), threading.Lock(), [], []

    def reply(request):
        with lock:
            open_now.append(request)
            most.append(len(open_now))
        pairs.wait()
        threading.Event().wait(0.03)  # room for a third to arrive, if it could
        with lock:
            open_now.remove(request)
        return foods(RICE)

    with MockLLM(reply) as server:
        batch = [photo for photo in photos[:6] for _ in range(2)]
        assert all(each.result() == FOUND for each in ahead(detector(server, connections=2), batch, 12))
    assert max(most) == 2 and len(server.requests) == 6


def test_a_key_goes_only_to_the_host_that_it_was_set_for(photo, tmp_path, monkeypatch):
    (netrc := tmp_path / "netrc").write_text(f"default login me password {KEY}")
    monkeypatch.setenv("NETRC", str(netrc))
    for name in ("OPENAI_API_KEY", "GEMINI_API_KEY", "OPENAI_ORG_ID"):
        monkeypatch.setenv(name, KEY)
    with MockLLM(foods()) as mine, MockLLM(foods()) as other:
        monkeypatch.setenv(key_variable(mine.url), KEY)
        detector(mine)(photo), detector(other)(photo)
    assert mine.requests[0].headers["Authorization"] == f"Bearer {KEY}"
    assert "Authorization" not in other.requests[0].headers and KEY not in repr(other.requests[0])


def test_each_host_has_its_own_variable():
    assert key_variable("https://api.openai.com/v1") == "OPENAI_API_KEY"
    assert key_variable("https://generativelanguage.googleapis.com/v1beta/openai") == "GEMINI_API_KEY"
    assert key_variable("https://api.openai.com.example/v1") == "PORTION_LLM_KEY_API_OPENAI_COM_EXAMPLE"
    assert key_variable("https://a-b.example/v1") != key_variable("https://a.b.example/v1")


def test_neither_a_redirect_nor_a_proxy_takes_the_photo_elsewhere(photo, monkeypatch):
    with MockLLM(foods()) as elsewhere, MockLLM(Reply(b"", 307, {"Location": elsewhere.url})) as server:
        monkeypatch.setenv("http_proxy", elsewhere.url.removesuffix("/v1"))
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        with pytest.raises(EndpointError, match="redirects"):
            detector(server)(photo)
    assert not elsewhere.requests


@pytest.mark.parametrize(
    "reply",
    [
        failure(401, f"Incorrect key: {KEY}, or {KEY[:10]}*****cdef"),
        failure(500, "x" * 290 + KEY),
        Reply(f"<pre>Authorization: Bearer {KEY}</pre>".encode(), 502),
        says(f"Your key is {KEY}"),
        says(None, refusal=KEY),
    ],
)
def test_a_key_that_the_server_quotes_reaches_no_error_log_or_cache(photo, cache, monkeypatch, caplog, reply):
    with MockLLM(reply) as server, caplog.at_level(logging.DEBUG):
        monkeypatch.setenv(key_variable(server.url), KEY)
        detect = detector(server)
        with pytest.raises((InputError, EndpointError), match=r"\[key\]") as error:
            detect(photo)
    written = [path.read_text() for path in cache.rglob("*") if path.is_file()]
    assert KEY[:8] not in repr([traceback.format_exception(error.value), caplog.text, written, detect.identity])


@pytest.mark.parametrize(
    ("url", "key", "cause"),
    [
        (f"https://me:{KEY}@llm.invalid/v1", "", "cannot hold"),
        (f"https://llm.invalid/v1?key={KEY}", "", "cannot hold"),
        (KEY, "", "must look like"),
        ("http://llm.invalid/v1", KEY, "unencrypted"),
        ("https://llm.invalid/v1", f"{KEY}\nmore", "no key has"),
    ],
)
def test_a_url_or_key_that_would_leak_is_refused_before_any_request(monkeypatch, url, key, cause):
    monkeypatch.setenv("PORTION_LLM_KEY_LLM_INVALID", key)
    with pytest.raises(InputError, match=cause) as error:
        Detector(url, "gemini")
    assert KEY not in str(error.value)


def test_the_conventions_are_light_to_import_and_nothing_imports_torch():
    code = """import sys, portion_toolkit.meals.boxes
assert not {"numpy", "requests", "pydantic"} & set(sys.modules)
import portion_toolkit.meals.detector, portion_toolkit.meals.nutrients
assert "torch" not in sys.modules"""
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
