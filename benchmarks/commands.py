"""Every command and its Python function, on a small and a large input.

    python benchmarks/commands.py DATA [--model MODEL] [--only WORD] [--per-food RUN]

DATA holds nutrition5k/ and ecustfd/. A command's time has its start-up in it. A function's is from after its import.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import NamedTuple

from PIL import Image

from portion_export.benchmark.measure import phone_photo
from portion_toolkit.artifact.run_folder import locate, read_card
from portion_toolkit.artifact.starters import DEFAULT_STARTER, STARTERS
from portion_toolkit.data import read_dataset
from portion_toolkit.data.readers.nutrition5k import PHOTOS, SPLIT_LISTS
from portion_toolkit.data.sheets import sheet
from portion_toolkit.recipes.table import spec_of

COMMANDS = ("train", "data", "export", "predict", "eval", "bench", "bundle")
HOMES = {
    "train": "portion_toolkit.training",
    "check": "portion_toolkit.data.check",
    "fetch_nutrition5k": "portion_toolkit.data.fetch",
    "render": "portion_toolkit.rendering",
    "add_clouds": "portion_toolkit.clouds.adding",
}
TIMED = """import time; from {home} import {function}; {setup}
began = time.perf_counter(); found = {call}
if "__next__" in dir(found): list(found)
print(time.perf_counter() - began)"""

# A process's peak memory starts at its parent's, so the parent is a bare interpreter.
LAUNCH = """import os, sys, time
began = time.perf_counter(); _, status, usage = os.wait4(os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ), 0)
print(time.perf_counter() - began, usage.ru_maxrss / 1e6); sys.exit(status != 0)"""


class Case(NamedTuple):
    """Each runs once in one working folder, where `out` is new. A later one may read what an earlier one kept."""

    input: str
    command: str
    call: str
    model: str = ""
    keep_as: str | None = None
    setup: str = ""  # runs before the call, and is not timed


def cases(model: str, mirror: str, per_food: bool) -> Iterator[Case]:
    for title, data, keep_as in (("48 rendered pictures", None, "exports"), ("440 photos", "ecustfd", None)):
        command = f"export {model} --target onnx --out out{f' --data {data}' if data else ''}"
        call = f"export({model!r}, target='onnx', data={data!r}, out='out')"
        yield Case(f"ONNX, on {title}", command, call, model, keep_as)
    for title, photos in (("one 12 MP JPEG", "phone.jpg"), ("647 photos", "nutrition5k")):
        for kind, path in (("ONNX", "exports/onnx"), ("run folder", model)):
            yield Case(f"{kind}, {title}", f"predict {photos} --model {path}", f"predict({photos!r}, {path!r})", model)
    for title, photos in (("one 12 MP JPEG", "phone.jpg"), ("40 photos", "forty"))[: 2 * per_food]:
        call = f"predict({photos!r}, 'per-food', foods='foods.json')"
        yield Case(f"five foods, {title}", f"predict {photos} --model per-food --foods foods.json", call, "geoportion")
    for title, data, split in (("105 photos", "nutrition5k", "test"), ("1,231 photos", "ecustfd", "all")):
        call = f"evaluate('exports/onnx', data={data!r}, split={split!r})"
        yield Case(f"ONNX, {title}", f"eval exports/onnx --data {data} --split {split}", call, model)
    settings = spec_of(read_card(locate(model)).recipe).settings.__name__
    setup = f"from portion_toolkit.training import {settings}"
    for title, data in (("40 photos", "few"), ("400 photos", "many")):
        call = f"train({data!r}, 'out', init={model!r}, recipe={settings}(epochs=1))"
        yield Case(f"one epoch, {title}", f"train {data} --init {model} --epochs 1 --out out", call, model, setup=setup)
        yield Case(title, f"data check {data}", f"check({data!r})")
    for title, part in (("60 dishes", "few"), ("647 dishes", "all")):
        command = f"data fetch nutrition5k --url {mirror}/{part} --out out"
        yield Case(f"{title}, from a local server", command, f"fetch_nutrition5k('out', url='{mirror}/{part}')")
    for count in (2, 20):
        command = f"data render --scenes {count} --width 256 --out out"
        yield Case(f"{count} scenes", command, f"render('out', {count}, width=256)", keep_as=f"scenes{count}")
        yield Case(f"{count} scenes", f"data clouds scenes{count} --out out", f"add_clouds('scenes{count}', 'out')")
    for title, photo in (("a small photo", "forty/0.jpg"), ("a 12 MP JPEG", "phone.jpg")):
        call = f"bench('exports/onnx', threads=[1], photo={photo!r})"
        yield Case(f"ONNX, {title}", f"bench exports/onnx --threads 1 --photo {photo}", call, model)
    yield Case("web", "bundle exports --app web --out out", "bundle('exports', app='web', out='out')", model)


def prepare(data: Path, per_food: Path | None) -> None:
    for name in ("nutrition5k", "ecustfd"):
        Path(name).symlink_to(data / name)
    phone_photo(Path("phone.jpg"))
    dataset = read_dataset("ecustfd")
    Path("forty").mkdir()
    for n, sample in enumerate(dataset.samples[:40]):
        Path(f"forty/{n}.jpg").symlink_to(sample.photo.resolve())
    for name, step in (("few", 31), ("many", 3)):
        Path(name).mkdir()
        sheet.write(Path(name), replace(dataset, samples=dataset.samples[::step][:400]))
    dishes = {path.name: path for path in sorted((data / "nutrition5k" / PHOTOS).iterdir())}
    with Image.open(dataset.samples[0].photo) as photo:
        photo.resize((640, 480)).save("served.png")
    for part, names in (("few", list(dishes)[:60]), ("all", list(dishes))):
        root = Path("mirror", part)
        for name in names:
            (root / PHOTOS / name).mkdir(parents=True)
            (root / PHOTOS / name / "rgb.png").symlink_to(Path("served.png").absolute())
        (root / "metadata").symlink_to(data / "nutrition5k/metadata")
        for n, listing in enumerate(SPLIT_LISTS.values()):
            (root / listing).parent.mkdir(parents=True, exist_ok=True)
            (root / listing).write_text("\n".join(names[n::2]))
    if per_food:
        Path("per-food").symlink_to(per_food)
        names = ["white rice", "broccoli", "chicken", "carrot", "cucumbers"]
        Path("foods.json").write_text(str([{"name": name} for name in names]).replace("'", '"'))


def timed(words: list[str]) -> tuple[float, float, str]:
    """Seconds, peak GB and the last line that it printed."""
    done = subprocess.run([sys.executable, "-S", "-c", LAUNCH, *words], capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(f"{words} failed: {done.stderr}")
    *_, printed, measured = ["", *done.stdout.splitlines()]
    seconds, gigabytes = map(float, measured.split())
    return seconds, gigabytes, printed


def run(case: Case, scratch: Path) -> str:
    name, *words = case.command.split()
    seconds, gigabytes, _ = timed([f"portion-{name}", *words])
    if Path("out").exists():
        Path("out").rename(case.keep_as or tempfile.mkdtemp(dir=scratch))
    function = case.call.partition("(")[0]
    home = HOMES.get(function, "portion_export")
    script = TIMED.format(home=home, function=function, setup=case.setup, call=case.call)
    inside = float(timed([sys.executable, "-c", script])[2])
    if Path("out").exists():
        Path("out").rename(tempfile.mkdtemp(dir=scratch))
    title = f"portion-{name}{f' {words[0]}' if name == 'data' else ''}"
    model = case.model and f"`{case.model}`"
    return f"| `{title}` | {model} | {case.input} | {seconds:.2f} | {inside:.2f} | {gigabytes:.2f} |"


class Quiet(SimpleHTTPRequestHandler):
    def log_message(self, *_: object) -> None:
        pass


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", choices=STARTERS, default=DEFAULT_STARTER, help="To export, run and fine-tune.")
    parser.add_argument("--only", default="", help="The cases whose command has this word, and those that they need.")
    parser.add_argument("--per-food", type=Path, help="An exported geoportion model that was trained on Nutrition5k.")
    given = parser.parse_args()
    data, per_food = given.data.resolve(), given.per_food and given.per_food.resolve()
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        prepare(data, per_food)
        ThreadingHTTPServer.request_queue_size = 64
        server = ThreadingHTTPServer(("127.0.0.1", 0), partial(Quiet, directory=f"{scratch}/mirror"))
        threading.Thread(target=server.serve_forever, daemon=True).start()
        print("| command | model | input | command, s | function, s | GB |\n|---|---|---|--:|--:|--:|")
        slowest = max(min(timed([f"portion-{name}", "--help"])[0] for _ in range(3)) for name in COMMANDS)
        print(f"| `--help` | | the slowest command | {slowest:.2f} | | |", flush=True)
        for case in cases(given.model, f"http://127.0.0.1:{server.server_port}", bool(per_food)):
            if given.only in case.command or case.keep_as:
                print(run(case, Path(scratch)), flush=True)


if __name__ == "__main__":
    main()
