"""Fetching, reading and checking datasets."""

import base64
import hashlib
import io
import json
import subprocess
import sys
import threading
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import openpyxl
import pytest
import trimesh
from PIL import Image

from conftest import command, draw_plates, write_csv
from portion_toolkit.artifact.card import Seen
from portion_toolkit.data import Sample, read_dataset
from portion_toolkit.data.check import check, usable
from portion_toolkit.data.fetch import fetch_nutrition5k
from portion_toolkit.data.splits import cut
from portion_toolkit.errors import InputError
from portion_toolkit.training import train

DISHES = [f"dish_{1560000000 + 1000 * n}" for n in range(6)]


def png(image):
    image.save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def overhead(n, name="rgb.png"):
    return f"imagery/realsense_overhead/{DISHES[n]}/{name}"


class Bucket(BaseHTTPRequestHandler):
    def do_GET(self):
        server, name = self.server, self.path[1:]
        server.asked.append(name)
        if server.together and name in (overhead(0), overhead(1)):
            server.together.wait(20)
        fault = server.faults.pop(name, None)
        content = server.files.get(name, b"")
        self.send_response(503 if fault == "busy" else 200 if content else 404)
        self.send_header("Content-Length", str(len(content)))
        self.send_header("x-goog-hash", f"crc32c=AAAA, md5={base64.b64encode(hashlib.md5(content).digest()).decode()}")
        self.end_headers()
        self.wfile.write({"cut": content[:20], "garbled": content[::-1]}.get(fault, content))

    def log_message(self, *_):
        pass


@pytest.fixture
def bucket(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    server = ThreadingHTTPServer(("127.0.0.1", 0), Bucket)
    server.asked, server.faults, server.together, server.url = [], {}, None, f"http://127.0.0.1:{server.server_port}"
    server.files = {
        "dish_ids/splits/depth_train_ids.txt": "\n".join(DISHES[:4]).encode(),
        "dish_ids/splits/depth_test_ids.txt": "\n".join(DISHES[4:]).encode(),
        "metadata/dish_metadata_cafe1.csv": "\n".join(
            f"{dish},100,{90 + n},1,2,3" for n, dish in enumerate(DISHES)
        ).encode(),
        "metadata/dish_metadata_cafe2.csv": b"\n",
        "metadata/ingredients_metadata.csv": b"ingr\n",
    }
    for n in range(5):
        server.files[overhead(n)] = png(Image.new("RGB", (64, 48), (n, 0, 0)))
        server.files[overhead(n, "depth_raw.png")] = png(Image.new("I;16", (64, 48)))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


def test_fetch_is_parallel_and_takes_only_what_is_read(bucket, tmp_path):
    bucket.together, bucket.faults = threading.Barrier(2), {overhead(2): "busy"}
    result = command("data", "fetch", "nutrition5k", "--out", tmp_path, "--url", bucket.url, "--json")
    absent = [overhead(5), overhead(5, "depth_raw.png")]
    assert json.loads(result.stdout) == {"downloaded": 13, "already_there": 0, "not_on_the_server": absent}
    assert set(bucket.asked) == {*bucket.files, *absent} and not bucket.together.broken
    assert all((tmp_path / name).read_bytes() == content for name, content in bucket.files.items())
    assert [s.split for s in read_dataset(tmp_path).samples] == ["train"] * 4 + ["test"]


def test_fetch_keeps_no_damaged_file_and_resumes(bucket, tmp_path):
    bucket.faults = {overhead(1): "cut", overhead(3): "garbled"}
    with pytest.raises(InputError, match=r"(?s)same command.*IncompleteRead.*checksum"):
        fetch_nutrition5k(tmp_path, url=bucket.url)
    with pytest.raises(InputError, match="fetch` was stopped"):
        read_dataset(tmp_path)
    bucket.asked.clear()
    assert fetch_nutrition5k(tmp_path, url=bucket.url).downloaded == 2
    assert {name for name in bucket.asked if name in bucket.files and ".png" in name} == {overhead(1), overhead(3)}


FETCH = """
import resource, sys
from portion_toolkit.cli.data import app
resource.setrlimit(resource.RLIMIT_FSIZE, 2 * [int(sys.argv.pop())])
app()
"""


def fetching(bucket, out, room=10**9):
    """In a process of its own, where a write past `room` bytes fails as on a full disk."""
    words = ["fetch", "nutrition5k", "--out", out, "--url", bucket.url, "--connections", "1", str(room)]
    return subprocess.Popen([sys.executable, "-c", FETCH, *words], stderr=subprocess.PIPE, text=True)


def fetched(out):
    return {path.relative_to(out).as_posix(): path.read_bytes() for path in out.glob("*/**/*") if path.is_file()}


@pytest.mark.skipif(sys.platform == "win32", reason="it has no limit on a file's size")
def test_fetch_outlives_a_full_disk_a_second_writer_and_a_kill(bucket, tmp_path):
    bucket.files[overhead(1)] = png(Image.effect_noise((200, 150), 50))
    with fetching(bucket, tmp_path, room=10_000) as child:
        message = child.stderr.read()
    assert child.returncode == 2 and overhead(1) in message and "same command" in message
    assert overhead(0) in fetched(tmp_path) and fetched(tmp_path).items() < bucket.files.items()

    bucket.together = threading.Barrier(2)  # holds the photo that did not fit
    with fetching(bucket, tmp_path) as child:
        while not bucket.together.n_waiting:
            with pytest.raises(subprocess.TimeoutExpired):
                child.wait(0.02)
        with pytest.raises(InputError, match="another process"):
            fetch_nutrition5k(tmp_path, url=bucket.url)
        child.kill()
    with pytest.raises(InputError, match="fetch` was stopped"):
        read_dataset(tmp_path)
    held, bucket.together = bucket.together, None
    held.wait()
    fetch_nutrition5k(tmp_path, url=bucket.url)
    assert fetched(tmp_path) == bucket.files


def test_fetch_refuses_a_list_that_is_not_of_dishes(bucket, tmp_path):
    bucket.files["dish_ids/splits/depth_test_ids.txt"] = b"../../../elsewhere"
    with pytest.raises(InputError, match="lists of dishes"):
        fetch_nutrition5k(tmp_path, url=bucket.url)
    assert len(bucket.asked) == 2


def test_a_public_datasets_empty_depth_map_is_named_and_its_photo_trains(bucket, tiny_portionnet, tmp_path):
    fetch_nutrition5k(tmp_path / "data", url=bucket.url)
    found = check(tmp_path / "data")
    assert found.passed and len(found.left_out) == 5 and "no valid depth" in found.left_out[0]
    card = train(tmp_path / "data", tmp_path / "run", recipe=tiny_portionnet)
    assert (card.training["photos"], card.training["clouds"]) == (3, 0)


def test_metafood3d(tmp_path, tiny_portionnet):
    book, root, random = openpyxl.Workbook(), tmp_path / "data", np.random.default_rng(0)
    columns = ["Weight (g)", "Energy (Kcal)", "Protein (g)", "Fat (g)", "Carbs (g)", "Volume"]
    book.active.append(["Object_name", "Food_Type", "FNDDS Food Code", *columns])
    objects = [("Carrot", f"carrot_{n}") for n in range(6, 10)] + [("Apple pie", f"Pie_{n}") for n in range(4)]
    for n, (food, name) in enumerate(objects):
        if name != "carrot_9":
            written = name.lower().replace("carrot_8", "carrrot_8")
            book.active.append([food.lower(), written, 1, None if n == 0 else 100 + n, 50, 1, 2, 3, 90 + n])
        photos = f"RGBD_videos/{food}/{name}/original" if n < 7 else f"Blender_render_images/{food}/{name}/a/Original"
        scan = root / (f"Point_cloud/{food}/{name}/a.ply" if n % 2 else f"3D_Mesh/{food}/{name}/a.obj")
        for folder in (root / photos, scan.parent):
            folder.mkdir(parents=True)
        trimesh.creation.box([0.05, 0.04, 0.01 + n / 100]).export(scan)
        for view in range(3):
            Image.fromarray(random.integers(255, size=(48, 64, 3), dtype=np.uint8)).save(root / photos / f"{view}.jpg")
    book.save(root / "complete_dataset_nutrition.xlsx")

    dataset = read_dataset(root)
    by_object = {sample.group: sample for sample in dataset.samples}
    assert len(dataset.samples) == 21 and dataset.left_out == ["carrot/carrot_9: the workbook has no row for it"]
    assert by_object["carrot/carrot_8"].labels["mass_g"] == 102 and "mass_g" not in by_object["carrot/carrot_6"].labels
    assert [group for group, sample in by_object.items() if sample.rendered] == ["apple_pie/pie_3"]
    sides = {(s.group, name) for name, part in cut(dataset.samples, Seen(), 0).items() for s in part}
    assert len(sides) == 7 and {name for _, name in sides} == {"train", "val", "test"}
    card = train(root, tmp_path / "run", recipe=tiny_portionnet)
    assert card.training["clouds"] == card.training["photos"] and card.classes == ["apple_pie", "carrot"]
    assert card.training_data[0].licence == "CC BY-NC 4.0"


def test_ecustfd(real_data):
    samples = read_dataset(real_data / "ecustfd").samples
    assert Counter(s.split for s in samples) == {"train": 791, "test": 440}
    assert len({s.group for s in samples}) == len({(s.group, s.split) for s in samples}) == 121
    apple, mix = (next(s for s in samples if s.group == group) for group in ("apple001", "mix002"))
    assert (apple.food, apple.labels) == ("apple", {"mass_g": 244.5, "volume_ml": 310})
    assert mix.food is None and mix.labels == pytest.approx({"mass_g": 393.1, "volume_ml": 470})
    assert next(s for s in samples if s.ref == "apple001T(1)").frame_width_cm == 32.9  # a coin of 62 pixels in 816
    assert sum(s.frame_width_cm is not None for s in samples) > 1200


def test_check_names_everything_at_once(tmp_path):
    clean = command("data", "check", draw_plates(tmp_path, 30))
    assert clean.exit_code == 0 and "30 photos (30 unmarked) in 30 groups, with 2 classes" in clean.stdout
    (tmp_path / "secret-5.png").write_text("no")
    rows = [[f"secret-{n}.png", 100 + n, "", f"g{n}", "train"] for n in range(30)]
    rows[0][2], rows[1][1], rows[2][3:], rows[4][0], rows[4][4] = 5000, 90000, ["g3", "test"], "secret-6.png", "val"
    sheet = write_csv(tmp_path / "labels.csv", [["photo", "mass_g", "energy_kcal", "group", "split"], *rows])
    result = command("data", "check", sheet, "--json")
    found = json.loads(result.stdout)
    assert result.exit_code == 1 and not found["passed"]
    assert [fault.split(":")[0] for fault in found["faults"] + found["unusual"]] == ["row 2", "row 7", "row 3"]
    assert found["leaks"] == [
        "group g3: row 4 is in test, row 5 is in train",
        "copies of a photo: row 8 is in train, row 6 is in val",
    ]
    assert found["labels"]["mass_g"] == {"photos": 29, "lowest": 102, "median": 116, "highest": 90000}


def test_check_opens_a_mask_that_has_no_depth_map(tmp_path):
    draw_plates(tmp_path, 3)
    Image.new("L", (64, 48)).save(tmp_path / "good.png")
    Image.new("L", (48, 64)).save(tmp_path / "turned.png")
    rows = [[f"secret-{n}.png", mask] for n, mask in enumerate(["good.png", "turned.png", "labels.csv"])]
    turned, text = check(write_csv(tmp_path / "masks.csv", [["photo", "mask"], *rows])).faults
    assert turned.startswith("row 3") and "cannot cover" in turned and text.startswith("row 4")
    public = Sample(photo=tmp_path / "secret-0.png", ref="a", mask=tmp_path / "turned.png", published=True)
    assert [sample.mask for sample in usable([public])] == [None]
