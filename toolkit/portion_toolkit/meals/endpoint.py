"""One OpenAI-compatible chat endpoint: its key, its retries and its limits.

A plain POST rather than the openai client, which reads a reply of any size, follows redirects with the photo, takes
headers from its own environment variables and does not see the wait that Gemini asks for.
"""

import ipaddress
import json
import os
import random
import re
import threading
import time
from collections.abc import Iterable
from typing import Any
from urllib.parse import SplitResult, urlsplit

import requests
from pydantic import BaseModel
from urllib3.exceptions import MaxRetryError

from portion_toolkit.errors import InputError
from portion_toolkit.meals.queries import MAX_BYTES, plain

ATTEMPTS = 5
FIRST_WAIT_S = 1.0
_LONGEST_WAIT_S = 120  # a server that asks for more is out of quota
_GIVE_UP_AFTER = 3  # photos in a row with no answer
_USUAL_KEYS = {"api.openai.com": "OPENAI_API_KEY", "generativelanguage.googleapis.com": "GEMINI_API_KEY"}
_MAX_TOKENS = 8192  # thinking counts too
# Ollama reads only max_tokens, OpenAI's reasoning models take only the other, and some servers refuse the two together.
SETTINGS = {"temperature": 0, "max_tokens": _MAX_TOKENS, "max_completion_tokens": _MAX_TOKENS}
_LIMIT = r"max_(completion_)?tokens|output tokens|context length"
# What is left out for a server that turns it down, and the words by which it does. If it names none, the first goes.
_OPTIONAL = {
    "response_format": r"response_format|schema",
    "temperature": r"temperature",
    "max_tokens": _LIMIT,
    "max_completion_tokens": _LIMIT,
}


class EndpointError(OSError):
    """No photo can be answered: a wrong key, an unknown model, no quota, nothing listening."""


class NoAnswer(Exception):
    """This request failed, and another may not."""


class _Busy(NoAnswer):
    def __init__(self, cause: str, wait_s: float = 0) -> None:
        super().__init__(cause)
        self.wait_s = wait_s


class _Unwanted(Exception):
    """The request may do better without these settings."""

    def __init__(self, settings: Iterable[str]) -> None:
        self.settings = set(settings)


class Reply(BaseModel):
    text: str = ""
    fault: str | None = None


class Endpoint:
    def __init__(self, url: str, timeout_s: float) -> None:
        address = _checked_address(url)
        self.url = address.geturl().rstrip("/").removesuffix("/chat/completions")
        self._timeout_s, self._local = timeout_s, _is_loopback(address.hostname or "")
        self._variable = key_variable(self.url)
        self._key = os.environ.get(self._variable, "").strip()
        if not re.fullmatch(r"[!-~]*", self._key):
            raise InputError(f"{self._variable} holds a space or a character that no key has.")
        if self._key and address.scheme == "http" and not self._local:
            raise InputError(f"The key in {self._variable} would cross the network unencrypted. Use an https URL.")
        self._left_out: set[str] = set()
        self._reached, self._unanswered = False, 0
        self._stopped, self._why_stopped = threading.Event(), ""

    def ask(self, request: dict[str, Any]) -> Reply:
        """After an `EndpointError`, every call raises it again and sends nothing."""
        try:
            reply = self._insist(request)
        except NoAnswer as error:
            self._unanswered += 1
            if self._unanswered >= _GIVE_UP_AFTER:
                raise self._stop(f"failed {_GIVE_UP_AFTER} photos in a row, the last with {error}") from None
            raise
        self._unanswered = 0
        return reply

    def _insist(self, request: dict[str, Any]) -> Reply:
        attempt = 1
        left_out = set(self._left_out)
        while not self._stopped.is_set():
            sent = {name: value for name, value in (SETTINGS | request).items() if name not in left_out}
            if "max_tokens" in sent:
                del sent["max_completion_tokens"]
            try:
                reply = self._try(sent)
            except _Unwanted as unwanted:
                left_out |= unwanted.settings
            except _Busy as busy:
                if attempt == ATTEMPTS:
                    raise NoAnswer(f"{busy} ({ATTEMPTS} attempts)") from None
                self._pause(busy.wait_s + FIRST_WAIT_S * 2 ** (attempt - 1) * random.uniform(0.5, 1))
                attempt += 1
            else:
                self._left_out |= left_out  # only now is it known that the settings were at fault, and not the photo
                return reply
        raise EndpointError(self._why_stopped)

    def _pause(self, seconds: float) -> None:
        self._stopped.wait(seconds)

    def _stop(self, cause: str) -> EndpointError:
        self._why_stopped = self._why_stopped or f"{self.url} {cause}"
        self._stopped.set()
        return EndpointError(self._why_stopped)

    def _try(self, request: dict[str, Any]) -> Reply:
        response, body = self._post(request)
        if body is None:
            return Reply(fault=f"its reply is larger than {MAX_BYTES // 10**6} MB")
        status, parsed = response.status_code, _parsed(body)
        if status == 200 and not parsed.get("error"):
            return self._reply(parsed, has_schema="response_format" in request)
        cause = f"HTTP {status}: {self._quote(_message(parsed) or body or response.reason)}"
        if 300 <= status < 400:
            raise self._stop(f"redirects elsewhere (HTTP {status}), and photos go only where you say. Give that URL.")
        if status in (400, 403) and re.search(r"content.(policy|filter)|moderation", body, re.IGNORECASE):
            return Reply(fault=f"it refused: {cause}")
        if status in (401, 403) or (status == 400 and re.search(r"api.key|authoriz", body, re.IGNORECASE)):
            fault = f"refuses the key in {self._variable}" if self._key else f"wants a key: set {self._variable}"
            raise self._stop(f"{fault}. {cause}")
        if status in (404, 405) or (status == 400 and re.search(r"(valid|unknown) model", body, re.IGNORECASE)):
            raise self._stop(f"has no model {request['model']}, or is not the API's base URL (often /v1). {cause}")
        wait_s = _asked_wait_s(response.headers.get("Retry-After", ""), body)
        if status == 402 or "insufficient_quota" in body or wait_s > _LONGEST_WAIT_S:
            raise self._stop(f"has no quota left for now. {cause}")
        if status in (200, 408, 409, 429) or status >= 500:
            raise _Busy(cause, wait_s)
        optional = [name for name in _OPTIONAL if name in request]
        if named := [name for name in optional if re.search(_OPTIONAL[name], body, re.IGNORECASE)]:
            raise _Unwanted(named)
        if optional and status in (400, 422):
            raise _Unwanted(optional[:1])
        raise NoAnswer(cause)

    def _post(self, request: dict[str, Any]) -> tuple[requests.Response, str | None]:
        """The body is None if it is too large."""
        deadline, body = time.monotonic() + self._timeout_s, b""
        try:
            with requests.Session() as session:
                session.trust_env = not self._local  # a proxy would take the photo off the machine
                with session.post(
                    f"{self.url}/chat/completions",
                    json=request,
                    auth=self._sign,
                    timeout=self._timeout_s,
                    allow_redirects=False,
                    stream=True,
                ) as response:
                    self._reached = True
                    for chunk in response.iter_content(4096):
                        if len(body := body + chunk) > MAX_BYTES:
                            return response, None
                        if time.monotonic() > deadline:
                            raise requests.Timeout
                    return response, body.decode(errors="replace")
        except requests.RequestException as error:
            if error.args and isinstance(error.args[0], MaxRetryError) and not self._reached:
                raise self._stop(f"cannot be reached: {self._quote(_root_cause(error))}") from None
            if time.monotonic() > deadline:
                raise _Busy(f"no reply within {self._timeout_s:g} s") from None
            raise _Busy(f"a broken connection: {self._quote(_root_cause(error))}") from None

    def _sign(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        """Given even with no key, or requests would send a password from ~/.netrc."""
        if self._key:
            request.headers["Authorization"] = f"Bearer {self._key}"
        return request

    def _reply(self, completion: dict[str, Any], has_schema: bool) -> Reply:
        match completion:
            case {"choices": [{"message": {"refusal": str(reason)}}, *_]} if reason:
                return Reply(fault=f"it refused: {self._quote(reason)}")
            case {"choices": [{"finish_reason": str(reason)}, *_]} if reason.startswith("content_filter"):
                return Reply(fault="it refused: its content filter stopped the reply")
            case {"choices": [{"finish_reason": "length"}, *_]}:
                return Reply(fault="its reply was cut off at the length limit")
            case {"choices": [{"message": dict(message)}, *_]} if text := _answer(message):
                # A placeholder such as "x" is no secret, and blanking it would mangle the answer.
                text = text.replace(self._key, "[key]") if len(self._key) >= 8 else text
                return Reply(text=text.encode(errors="replace").decode())
            case {"choices": [{"message": dict(message)}, *_]} if has_schema and _reasoning(message):
                raise _Unwanted(["response_format"])  # some servers hold the thinking to the schema, and then stop
            case {"choices": _}:
                return Reply(fault="its reply is empty")
        raise NoAnswer("a reply that is not a chat completion. Give the API's base URL, which often ends in /v1")

    def _quote(self, text: str) -> str:
        """A server's words, fit for a message. Servers quote a wrong key back, whole or with its middle starred."""
        text = text.replace(self._key, "[key]") if self._key else text
        return re.sub(r"\S*\*{3}\S*", "[key]", plain(text[:300]))


def key_variable(url: str) -> str:
    """The variable is named after the host, so a key cannot reach a host that it was not set for."""
    host = urlsplit(url).netloc.lower()
    return _USUAL_KEYS.get(host) or "PORTION_LLM_KEY_" + re.sub(r"\W", "_", host.replace("-", "__")).upper()


def _checked_address(url: str) -> SplitResult:
    """The messages do not repeat the URL, which may hold a secret."""
    try:
        address = urlsplit(url.strip())
        valid = address.scheme in ("http", "https") and address.hostname and address.port != 0
    except ValueError:
        valid = False
    if not valid:
        raise InputError("The LLM's URL must look like https://api.openai.com/v1 or http://localhost:11434/v1.")
    if "@" in url or address.query or address.fragment:
        raise InputError("The LLM's URL cannot hold a user, a password or a query. A key goes in the environment.")
    return address


def _is_loopback(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host == "localhost"
    return address.is_loopback or address.is_unspecified


def _parsed(body: str) -> dict[str, Any]:
    try:
        value = json.loads(body)
    except (ValueError, RecursionError):
        return {}
    value = value[0] if isinstance(value, list) and value else value  # Gemini wraps an error in a list
    return value if isinstance(value, dict) else {}


def _answer(message: dict[str, Any]) -> str:
    """With a schema, some servers file the answer as reasoning. Reasoning that is more than JSON is only a draft."""
    reasoning = _reasoning(message)
    return _text(message.get("content")).strip() or (reasoning if _parsed(reasoning) else "")


def _reasoning(message: dict[str, Any]) -> str:
    return _text(message.get("reasoning_content") or message.get("reasoning")).strip()


def _text(content: object) -> str:
    """Content is a string, or a list of parts of which some may be thinking."""

    def said(part: object) -> str:
        match part:
            case {"thought": True}:
                return ""
            case str(text) | {"type": "text" | "output_text", "text": str(text)} | {"refusal": str(text)}:
                return text
        return ""

    return "".join(map(said, content if isinstance(content, list) else [content]))


def _message(parsed: dict[str, Any]) -> str:
    match parsed:
        case {"error": {"message": str(text)}} | {"error": str(text)} | {"message": str(text)} | {"detail": str(text)}:
            return text
    return ""


def _asked_wait_s(header: str, body: str) -> float:
    found = re.fullmatch(r"(\d+(?:\.\d+)?)", header) or re.search(r'"retryDelay"\s*:\s*"(\d+(?:\.\d+)?)s"', body)
    return float(found[1]) if found else 0.0


def _root_cause(error: BaseException) -> str:
    while inner := error.__cause__ or error.__context__:
        error = inner
    return str(error)
