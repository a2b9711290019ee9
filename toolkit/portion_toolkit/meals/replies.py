"""The JSON that an LLM settled on, out of the thinking, drafts, fences and prose around it."""

import json
import re
from collections.abc import Sequence
from typing import Any

from portion_toolkit.meals.queries import plain

_THOUGHT = r"(?:\w+:)?(?:think|thinking|thought|reasoning|analysis)"
_THINKING_ENDS = re.compile(
    rf"[<\[◁]/{_THOUGHT}[>\]▷]|<\|end_(?:of_)?{_THOUGHT}\|>|<channel\|>|<\|channel\|>final|<unused95>", re.IGNORECASE
)
_THINKING_BEGINS = re.compile(
    rf"(?:[<\[◁]{_THOUGHT}[>\]▷]|<\|(?:begin_of|start)_{_THOUGHT}\|>|<\|channel\|?>{_THOUGHT}\b|<unused94>)\s*[^\s{{`]",
    re.IGNORECASE,
)


def final_json(text: str, keys: Sequence[str]) -> dict[str, Any]:
    """The last object that opens with one of `keys`, or else the first JSON. A bare list is taken as the first key's.

    A ValueError says why there is none. A broken answer is never replaced by a draft that came before it.
    """
    answer = _THINKING_ENDS.split(text)[-1]
    if _THINKING_BEGINS.search(answer):
        raise ValueError("it stopped while it was still thinking")
    quoted_prompt = r"\s*:\s*\[\s*(?:\.\.\.|…)"
    openings = list(re.finditer(rf'\{{\s*"(?:{"|".join(keys)})"(?!{quoted_prompt})', answer))
    start = openings[-1] if openings else re.search(r'\{\s*"|\[\s*[{\]]', answer)
    if not start:
        raise ValueError(f"it answered {plain(answer[:200])!r} instead of JSON")
    try:
        value, _ = json.JSONDecoder(strict=False).raw_decode(answer, start.start())
    except (ValueError, RecursionError):
        raise ValueError("its JSON is broken or cut off") from None
    return value if isinstance(value, dict) else {keys[0]: value}
