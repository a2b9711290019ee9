"""`fetch`: download the part of a public dataset that the toolkit reads."""

import base64
import hashlib
import re
from pathlib import Path

import requests
from pydantic import BaseModel
from requests.adapters import HTTPAdapter, Retry

from portion_toolkit.data.readers.nutrition5k import DEPTH, PHOTOS, SPLIT_LISTS
from portion_toolkit.errors import InputError, listed
from portion_toolkit.io.console import track
from portion_toolkit.io.files import own_folder, whole_file
from portion_toolkit.io.threads import ahead

NUTRITION5K_URL = "https://storage.googleapis.com/nutrition5k_dataset/nutrition5k_dataset"
_METADATA = ("dish_metadata_cafe1.csv", "dish_metadata_cafe2.csv", "ingredients_metadata.csv")
RETRY = Retry(total=4, backoff_factor=0.5, status_forcelist=(408, 429, 500, 502, 503, 504))
_MAX_BYTES = 100_000_000
_GIVE_UP_AFTER = 20  # failed files: the connection is gone


class Fetched(BaseModel):
    downloaded: int = 0
    already_there: int = 0
    not_on_the_server: list[str] = []


def fetch_nutrition5k(out: str | Path, *, url: str = NUTRITION5K_URL, connections: int = 16) -> Fetched:
    """The labels, and the overhead photos and depth maps of the official splits. The same call resumes."""
    out, result, faults = Path(out), Fetched(), []
    with own_folder(out, ".portion-fetch", "nutrition5k"), requests.Session() as session:
        session.mount(url, HTTPAdapter(pool_maxsize=connections, max_retries=RETRY))

        def download(name: str) -> bool:
            content = get_file(session, url, name)
            if content is not None:
                _save(out / name, content)
            return content is not None

        lists = {name: get_file(session, url, name) for name in SPLIT_LISTS.values()}
        dishes = b" ".join(content or b"?" for content in lists.values()).decode("ascii", "replace").split()
        if not dishes or not all(re.fullmatch(r"dish_\d+", dish) for dish in dishes):
            raise InputError(f"{url} does not serve Nutrition5k's lists of dishes.")
        names = [f"metadata/{name}" for name in _METADATA]
        names += [f"{PHOTOS}/{dish}/{name}" for dish in dict.fromkeys(dishes) for name in ("rgb.png", DEPTH)]
        wanted = [name for name in names if not (out / name).is_file()]
        result.already_there = len(names) - len(wanted)
        for name, done in zip(
            wanted, track(ahead(download, wanted, connections), "Fetching", len(wanted)), strict=True
        ):
            if isinstance(error := done.exception(), OSError):  # the disk, which the next file would find no better
                raise InputError(f"{error}. What has arrived is kept, and the same command fetches the rest.")
            if error:
                faults.append(str(error))
            elif done.result():
                result.downloaded += 1
            elif name.startswith(PHOTOS):
                result.not_on_the_server.append(name)
            else:
                faults.append(f"{name}: not on the server")
            if len(faults) == _GIVE_UP_AFTER:
                break
        if faults:
            raise InputError(listed("Some files did not arrive. The same command fetches what is missing.", faults))
        for name, content in lists.items():  # last, so that half a dataset cannot be trained on
            _save(out / name, content or b"")
    return result


def get_file(session: requests.Session, url: str, name: str) -> bytes | None:
    address, content = f"{url.rstrip('/')}/{name}", bytearray()
    try:
        with session.get(address, timeout=60, stream=True, headers={"Accept-Encoding": "identity"}) as reply:
            if reply.status_code == requests.codes.not_found:
                return None
            reply.raise_for_status()
            for block in reply.iter_content(1 << 20):
                content += block
                if len(content) > _MAX_BYTES:
                    raise InputError(f"{name}: the server sent more than {_MAX_BYTES // 10**6} MB")
    except requests.RequestException as error:
        raise InputError(f"{name}: {error}") from None
    stated = re.search(r"md5=([^,\s]+)", reply.headers.get("x-goog-hash", ""))
    if stated and base64.b64encode(hashlib.md5(content, usedforsecurity=False).digest()).decode() != stated[1]:
        raise InputError(f"{name}: its checksum is not the one that the server states")
    if name.endswith((".png", ".csv")) and content.lstrip().startswith(b"<"):
        raise InputError(f"{name}: the server sent a web page instead")
    if name.endswith(".png") and not stated and b"IEND" not in content[-64:]:  # a mirror may not state a length either
        raise InputError(f"{name}: it is cut short")
    return bytes(content)


def _save(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with whole_file(path) as scratch:
        scratch.write_bytes(content)
