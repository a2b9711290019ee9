"""portion-bundle. The apps themselves are tested in apps/, with their toolchains."""

import errno
import io
import json
import os
import shutil
import tarfile
from pathlib import Path
from types import SimpleNamespace

import pytest
from typer.testing import CliRunner

from portion_export import bundle, bundling, open_model
from portion_export.bundling import checked, web_runtime
from portion_export.bundling.apps import APPS
from portion_export.bundling.folder import MANIFEST, AppFolder, digest, rewriting
from portion_export.cli.bundle import app as cli
from portion_export.self_test import PICTURE, record
from portion_export.targets import TARGETS
from portion_toolkit.errors import InputError
from portion_toolkit.io.files import parts

FORMAT_1 = Path(__file__).parents[2] / "format-1/model.onnx"
FORMAT_2 = Path(__file__).parents[2] / "format-2"


def command(*arguments):
    return CliRunner().invoke(cli, [str(argument) for argument in arguments], catch_exceptions=False)


def contents(folder):
    return {part.relative_to(folder).as_posix(): part.read_bytes() for part in parts(folder)}


def edit_report(folder, **changes):
    (folder / "report.json").write_text(json.dumps(json.loads((folder / "report.json").read_text()) | changes))


@pytest.fixture(autouse=True)
def runtime(tmp_path, monkeypatch):
    """A few bytes take the place of onnxruntime-web, and an `npm` that copies them takes the place of npm."""
    pinned = {name: (source, digest(source.encode())) for name, (source, _) in web_runtime.PINNED.items()}
    monkeypatch.setattr(web_runtime, "PINNED", pinned)
    (tools := tmp_path / "tools").mkdir()
    with tarfile.open(tools / "runtime.tgz", "w:gz") as archive:
        for source, _ in pinned.values():
            (entry := tarfile.TarInfo(f"package/dist/{source}")).size = len(source)
            archive.addfile(entry, io.BytesIO(source.encode()))
    (tools / "npm").write_text(f'#!/bin/sh\n"{shutil.which("cp")}" "{tools}/runtime.tgz" .\n')
    (tools / "npm").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tools}{os.pathsep}{os.environ['PATH']}")
    return tools / "runtime.tgz"


@pytest.fixture
def exports(tiny_exports, tmp_path):
    return shutil.copytree(tiny_exports, tmp_path / "exports")


@pytest.fixture
def earlier(exports, tmp_path):
    """Another model, as a release with no self-test exported it."""
    folder = shutil.copytree(exports / "onnx", tmp_path / "earlier")
    shutil.copy(FORMAT_1, folder)
    report = json.loads((folder / "report.json").read_text()) | {"sha256": digest(FORMAT_1.read_bytes())}
    del report["self_test"]
    (folder / "report.json").write_text(json.dumps(report))
    return folder


@pytest.fixture
def site(exports, tmp_path):
    return Path(bundle(exports, app="web", out=tmp_path / "site").folder)


@pytest.mark.parametrize("app", APPS)
def test_an_app_has_the_checked_file_and_nothing_else_of_the_export(app, exports, tmp_path):
    export, out = exports / APPS[app].target, tmp_path / "new/app"
    (export / "lunch.jpg").write_bytes(b"a private photo")
    (export / "report.html").write_bytes(b"a private photo")
    made = json.loads(command(exports, "--app", app, "--out", out, "--json").stdout)
    report, files = json.loads((export / "report.json").read_text()), contents(out)
    assert contents(out / made["model"]) == contents(export / report["file"]) and made["sha256"] == report["sha256"]
    for private in (b"a private photo", bytes(tmp_path), bytes(Path(__file__).parents[3])):
        assert not [name for name, data in files.items() if private in data]
    test = json.loads(files[f"{APPS[app].assets}/self_test.json"])
    assert {each["name"]: each["values"] for each in test["outputs"]} == report["self_test"]["outputs"]
    assert 0.01 < test["outputs"][0]["tolerance"] / test["outputs"][0]["values"][0] < 0.04
    if app == "android":
        assert files["estimator/executorch.version"].decode().strip() in TARGETS["executorch"].minimum_runtime.split()


@pytest.mark.parametrize(
    ("app", "stored"), [("web", "mobile"), ("android", "mobile"), ("ios", "portionnet"), ("web", None)]
)
def test_no_hash_of_a_photo_reaches_an_app(app, stored, exports, tmp_path):
    """A file of format 2 has them in its card, and a later one beside it."""
    export = (FORMAT_2 / stored if stored else exports) / APPS[app].target
    original = open_model(export)
    made = bundle(export, app=app, out=tmp_path / "app")
    hashes = original.card.seen.train[:40] + original.card.seen.val[:10]
    everything = b"".join(contents(tmp_path / "app").values())
    assert len(hashes) > 40 and not [each for each in hashes if each.encode() in everything]
    model = tmp_path / "app" / made.model
    assert made.sha256 == digest(b"".join(contents(model).values())) and record(open_model(model)) == record(original)
    assert open_model(model).card.model_dump(exclude={"seen"}) == original.card.model_dump(exclude={"seen"})


def test_an_earlier_release_gets_its_self_test_now(earlier, tmp_path):
    result = command(earlier / "model.onnx", "--app", "web", "--out", tmp_path / "site")
    assert result.exit_code == 0 and "recorded now" in result.stderr and "Next: python -m http.server" in result.stderr
    test = json.loads((tmp_path / "site/model/self_test.json").read_text())
    assert {each["name"]: each["values"] for each in test["outputs"]} == record(open_model(FORMAT_1)).outputs
    assert test["frame_width_cm"] == 0


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda onnx: edit_report(onnx, passed=False), "failed its gate"),
        (lambda onnx: edit_report(onnx.rename(onnx.with_name("onnx.failed")), passed=False), "failed its gate"),
        (lambda onnx: edit_report(onnx, checks=[{"name": "drift", "passed": False, "detail": "9%"}]), "drift: 9%"),
        (lambda onnx: shutil.copy(FORMAT_1, onnx), "checksum differs"),
        (lambda onnx: edit_report(onnx, target="coreml"), "an export for Core ML, and the web app runs ONNX"),
        (lambda onnx: edit_report(onnx, self_test={"picture": PICTURE.name, "outputs": {}}), "its self-test"),
        (lambda onnx: (onnx / "report.json").write_text("{"), "report.json is damaged"),
        (lambda onnx: (onnx / "model.onnx").unlink(), "model.onnx is missing"),
        (lambda onnx: shutil.rmtree(onnx), "portion-export --target onnx"),
        (lambda onnx: shutil.rmtree(onnx.parent), "no export at"),
    ],
)
def test_a_bad_export_is_refused(exports, tmp_path, change, cause):
    change(exports / "onnx")
    result = command(exports, "--app", "web", "--out", tmp_path / "site")
    assert result.exit_code == 2 and cause in result.stderr and not (tmp_path / "site").exists()


def test_a_change_deep_in_a_package_is_refused(exports, tmp_path):
    with next(exports.rglob("weight.bin")).open("ab") as weights:
        weights.write(b"0")
    with pytest.raises(InputError, match="checksum differs"):
        bundle(exports / "coreml", app="ios", out=tmp_path / "app")


@pytest.mark.parametrize(
    ("change", "cause"), [({"kind": "foods"}, 'kind "foods"'), ({"tools": {"executorch": "1.6.0a0"}}, "no release of")]
)
def test_a_model_that_the_app_cannot_run_is_refused(exports, tmp_path, monkeypatch, change, cause):
    card = open_model(exports / "onnx").card.model_copy(update=change)
    monkeypatch.setattr(checked, "open_file", lambda *_: SimpleNamespace(card=card))
    with pytest.raises(InputError, match=cause):
        bundle(exports, app="android", out=tmp_path / "app")


def test_a_folder_that_it_did_not_make_is_left_alone(exports, site, tmp_path, monkeypatch):
    (tmp_path / "mine/.git").mkdir(parents=True)
    (tmp_path / "file").write_text("mine")
    (tmp_path / "empty").mkdir()
    shutil.copytree(site, tmp_path / "damaged")
    (tmp_path / "damaged" / MANIFEST).write_text("{")
    monkeypatch.chdir(tmp_path)
    causes = {"mine": "did not make it", "file": "did not make it", ".": "the current folder", "site": "the web app"}
    for out, cause in (causes | {"exports/executorch/app": "within the export", "damaged": "damaged"}).items():
        with pytest.raises(InputError, match=cause):
            bundle(exports, app="android", out=out)
    assert (tmp_path / "mine/.git").exists() and (tmp_path / "file").read_text() == "mine"
    assert Path("empty", bundle(exports, app="web", out="empty").model).exists()


def test_a_new_model_keeps_what_was_edited_or_added(site, earlier):
    (site / "style.css").write_text("mine")
    (site / ".git").mkdir()
    (site / ".git/object").write_text("mine")
    (site / ".git/object").chmod(0o444)
    (site / "link").symlink_to("nowhere")
    (site / "icon.svg").unlink()
    first = bundle(earlier, app="web", out=site)
    assert (first.kept, first.restored) == (["style.css"], ["icon.svg"])
    assert "kept      style.css" in command(earlier, "--app", "web", "--out", site).stdout
    assert (site / "style.css").read_text() == (site / ".git/object").read_text() == "mine"
    assert (site / "link").is_symlink() and record(open_model(site / first.model)) == record(open_model(FORMAT_1))


def test_nothing_in_or_beside_an_app_is_lost(site, earlier, monkeypatch):
    (backup := site.with_name(".site.old")).mkdir()
    mine = [backup / "notes.txt", site / ".env", site / "model/.gitattributes"]
    for path in mine:
        path.write_text("mine")
    os.mkfifo(site / ".watcher")
    write = AppFolder.write

    def while_its_owner_works(*given, **named):
        written = write(*given, **named)
        (site / "late.js").write_text("mine")
        return written

    monkeypatch.setattr(AppFolder, "write", while_its_owner_works)
    bundle(earlier, app="web", out=site)
    assert {path.read_text() for path in (*mine, site / "late.js")} == {"mine"} and (site / ".watcher").is_fifo()


def test_a_hidden_file_in_a_package_stays_out_of_the_app(exports, tmp_path):
    (exports / "coreml/model.mlpackage/.env").write_text("mine")
    bundle(exports, app="ios", out=tmp_path / "app")
    assert not list((tmp_path / "app").rglob(".env"))


def test_a_new_release_of_the_app_replaces_only_what_was_not_edited(exports, site, monkeypatch):
    template = bundling._template("web") | {"style.css": b"new", "app.js": b"new", "added.js": b"new"}
    del template["icon.svg"], template["offline.js"]
    monkeypatch.setattr(bundling, "_template", lambda app: template)
    mine = ["added.js", "model/model.onnx", "offline.js", "style.css"]
    for name in mine:
        (site / name).write_text("mine")
    before = contents(site)
    with pytest.raises(InputError, match=f"lose your changes.*: {', '.join(mine)}. Move"):
        bundle(exports, app="web", out=site)
    assert contents(site) == before
    for name in mine:
        (site / name).unlink()
    bundle(exports, app="web", out=site)
    assert (site / "app.js").read_text() == "new" and not (site / "icon.svg").exists()


def test_nothing_is_written_through_a_link(site, earlier, tmp_path):
    (site / "model").rename(outside := tmp_path / "outside")
    (site / "model").symlink_to(outside)
    before = contents(outside)
    with pytest.raises(InputError, match=r"lose your changes.*: model\. "):
        bundle(earlier, app="web", out=site)
    assert contents(outside) == before


def test_a_full_disk_a_kill_or_a_second_bundle_leaves_the_last_one_whole(site, earlier, monkeypatch):
    (site / "notes.txt").write_text("mine")
    before = contents(site)
    with rewriting(site, "web"), pytest.raises(InputError, match="another process"):
        bundle(earlier, app="web", out=site)

    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    site.rename(site.with_name(".portion-old-site"))  # what a kill between the two renames leaves
    site.with_name(".portion-new-site").mkdir()
    monkeypatch.setattr(os, "fsync", full)
    result = command(earlier, "--app", "web", "--out", site)
    assert result.exit_code == 2 and "No space left" in result.stderr
    assert contents(site) == before and not site.with_name(".portion-new-site").exists()


def test_the_web_runtime_needs_no_npm_if_there_is_a_copy(exports, site, runtime, tmp_path, monkeypatch):
    (runtime.parent / "npm").write_text("#!/bin/sh\necho 'npm error code ENOTFOUND' >&2\nexit 1\n")
    with pytest.raises(InputError, match=r"ENOTFOUND.*--runtime"):
        bundle(exports, app="web", out=tmp_path / "other")
    monkeypatch.setenv("PATH", "")
    with pytest.raises(InputError, match=r"no npm.*--runtime"):
        bundle(exports, app="web", out=tmp_path / "other")
    bundle(exports, app="web", out=site)
    (package := tmp_path / "package").mkdir()
    (package / "dist").mkdir()
    for source, _ in web_runtime.PINNED.values():
        (package / "dist" / source).write_text(source)
    for copy in (runtime, package):
        bundle(exports, app="web", out=tmp_path / f"from-{copy.name}", runtime=copy)
        assert contents(tmp_path / f"from-{copy.name}") == contents(site)
    (package / "dist" / source).write_text("another release")
    for copy, cause in {
        package: "another checksum",
        FORMAT_1: "not a whole .tgz",
        tmp_path / "gone": "No such",
    }.items():
        with pytest.raises(InputError, match=cause):
            bundle(exports, app="web", out=site, runtime=copy)


def test_the_web_app_keeps_every_file_for_use_offline(site):
    listed = (site / "offline.js").read_text()
    needed = [Path(name) for name in contents(site).keys() - {MANIFEST, "README.md", "offline.js"}]
    assert not [name for name in needed if f'"{name.name}"' not in listed and f'"{name.stem}"' not in listed]


def test_help_has_an_example():
    assert "Example:\n    portion-bundle " in command("--help").stdout
