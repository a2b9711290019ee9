"""What the docs promise of `starter-tiny`."""

import hashlib
import json
import re
from collections import Counter

import numpy as np
import pytest
from PIL import Image

from conftest import TINY
from portion_export import evaluate, export, open_model
from portion_export.gate.parity import compare
from portion_export.targets import TARGETS
from portion_toolkit.data import read_dataset
from portion_toolkit.data.splits import unseen
from portion_toolkit.inference.estimator import answer_samples
from portion_toolkit.io.photo import fit


def test_size_and_credit():
    starter = open_model(TINY)
    assert sum(weight.numel() for weight in starter.model.parameters()) <= 2_000_000
    credits = {source.name: source.licence for source in starter.card.training_data}
    assert credits["Nutrition5k"] == "CC BY 4.0" and set(credits.values()) == {"CC BY 4.0", "Unlicense"}
    assert starter.card.training["int8_stage_kept"] and starter.card.training["int8_stage_cost"] <= 0.5


@pytest.mark.parametrize(("target", "precision"), [("coreml", "w8"), ("executorch", "int8"), ("onnx", "int8")])
def test_default_export(tiny_exports, target, precision):
    folder = tiny_exports / target
    report = json.loads((folder / "report.json").read_text())
    assert (report["passed"], report["precision"], report["photos"]) == (True, precision, "rendered")
    assert report["size_bytes"] < 1_900_000
    assert (report["latency"] is None) == ("evaluator" in report["runtime"])
    card = open_model(folder).card
    assert card.exported.precision == precision and card.error == open_model(TINY).card.error
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    model = b"".join(path.read_bytes() for path in files if path.stem not in ("report", "seen"))
    assert report["sha256"] == hashlib.sha256(model).hexdigest()
    for path in files:
        assert not any(text.encode() in path.read_bytes() for text in (str(folder.parent), "site-packages", '.py"'))
    page = (folder / "report.html").read_text()
    assert page.count("<circle") == report["rendered_photos"] * len(card.quantities)
    assert "http" not in page.replace("http-equiv", "")


def test_executorch_convolutions_are_int8(tiny_exports, tmp_path):
    from executorch.backends.xnnpack import serialization
    from executorch.backends.xnnpack.serialization.xnnpack_graph_serialize import XNNHeader
    from executorch.exir._serialize._flatbuffer import _flatc_decompile
    from executorch.exir._serialize._program import deserialize_pte_binary

    program = deserialize_pte_binary((tiny_exports / "executorch/model.pte").read_bytes()).program
    blob = max((bytes(entry.data) for entry in program.backend_delegate_data), key=len)
    header = XNNHeader.from_bytes(blob[: XNNHeader.EXPECTED_LENGTH])
    (tmp_path / "graph.bin").write_bytes(blob[header.flatbuffer_offset :][: header.flatbuffer_size])
    _flatc_decompile(
        str(tmp_path), f"{serialization.__path__[0]}/schema.fbs", str(tmp_path / "graph.bin"), ["--raw-binary"]
    )
    graph = json.loads(re.sub(r"\binf\b", "Infinity", (tmp_path / "graph.json").read_text()))
    tensors = [value["xvalue_union"].get("tensor_value", value["xvalue_union"]) for value in graph["xvalues"]]
    types = {tensor.get("id_out", 0): tensor["datatype"] for tensor in tensors}
    convs = [node["xnode_union"] for node in graph["xnodes"] if "Conv2d" in node["xnode_union_type"]]
    found = Counter((types[conv.get("input1_id", 0)], types[conv["filter_id"]]) for conv in convs)
    assert found == {("xnn_datatype_qint8", "xnn_datatype_qcint8"): len(open_model(TINY).model.body.convs)}


@pytest.fixture(scope="module")
def on_nutrition5k(real_data):
    scores = evaluate(TINY, data=real_data / "nutrition5k")
    assert (scores.photos, scores.refused) == (105, 0)
    return [scores.quantities[name].model["pmae"].value for name in ("energy_kcal", "mass_g")]


def test_accuracy_on_nutrition5k_is_as_the_docs_say(on_nutrition5k):
    assert on_nutrition5k == pytest.approx([21.6, 18.7], abs=0.2)


def test_zooming_in_by_a_third_changes_the_grams_little(real_data):
    starter, changes = open_model(TINY), []
    for sample in unseen(read_dataset(real_data / "nutrition5k").samples, starter.card.seen, "test"):
        photo = Image.open(sample.photo).convert("RGB")
        whole, near = (starter(fit(each, starter.card.image_size)) for each in (photo, photo.crop((80, 60, 560, 420))))
        if whole["mass_map"][0, 1:-1, 2:-2].sum() > 0.97 * whole["mass_g"]:
            changes.append(abs(near["mass_g"] / whole["mass_g"] - 1))
    assert len(changes) >= 30 and np.median(changes) <= 0.1


def test_only_train_photos_were_trained_on(real_data):
    seen = {*open_model(TINY).card.seen.train, *open_model(TINY).card.seen.val}
    for name in ("nutrition5k", "ecustfd", "photos/nonfood"):
        samples = read_dataset(real_data / name).samples
        allowed = {sample.fingerprint for sample in samples if name == "nutrition5k" and sample.split == "train"}
        assert seen & {sample.fingerprint for sample in samples} == allowed


@pytest.mark.parametrize("target", TARGETS)
def test_files_checked_on_rendered_pictures_hold_on_real_photos(real_data, tiny_exports, target):
    starter = open_model(TINY)
    samples = unseen(read_dataset(real_data / "nutrition5k").samples, starter.card.seen, "test")
    answers = [answer_samples(model, samples) for model in (starter, open_model(tiny_exports / target))]
    assert [str(check) for check in compare(starter.card, samples, *answers)[1] if not check.passed] == []


def test_core_ml_in_int8_passes_on_real_photos(real_data, tmp_path):
    (report,) = export(TINY, target="coreml", precision="int8", data=real_data / "nutrition5k", out=tmp_path)
    assert (report.failures, report.passed, report.photos, report.real_photos) == ([], True, "real", 105)
