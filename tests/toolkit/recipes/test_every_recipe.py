"""What holds for every recipe in the table. A new one is tested here with no further code."""

import json
from dataclasses import fields, replace
from pkgutil import resolve_name

import pytest
import torch
import typer

from conftest import TINY, command, draw_plates
from portion_export import evaluate, export, open_model, predict
from portion_toolkit.artifact.run_folder import locate, read_card
from portion_toolkit.artifact.starters import STARTERS
from portion_toolkit.errors import InputError
from portion_toolkit.food import Food
from portion_toolkit.inference.checkpoint import Teacher
from portion_toolkit.recipes.table import RECIPES, recipes_taking, students_of
from portion_toolkit.training import MobileRecipe, device, loop, train
from portion_toolkit.training.run import choose_recipe


@pytest.fixture(scope="module", params=RECIPES)
def spec(request):
    return RECIPES[request.param]


def tiny(request, spec):
    """conftest.py has small settings for a recipe that would otherwise download a model or take long."""
    try:
        return request.getfixturevalue(f"tiny_{spec.name}")
    except pytest.FixtureLookupError:
        return spec.settings(epochs=1, batch=8)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return draw_plates(tmp_path_factory.mktemp("data"), 12)


@pytest.fixture(scope="module")
def run(request, tmp_path_factory, spec, data):
    train(data, run := tmp_path_factory.mktemp("run"), recipe=tiny(request, spec))
    return run


def test_from_training_to_the_gate(spec, run, data, tmp_path):
    card = read_card(run)
    assert card.recipe == spec.name and set(spec.limits) <= set(card.limits)
    scores = evaluate(run, data=data)
    assert scores.quantities["mass_g"].model["pmae"].value == pytest.approx(card.error["test"].pmae["mass_g"], abs=0.01)
    if not spec.exports:
        with pytest.raises(InputError, match="--teacher" if students_of(spec.name) else spec.name):
            export(run, target="onnx", out=tmp_path)
        return
    (report,) = export(run, target="onnx", precision="fp32", out=tmp_path)
    assert report.passed, report.failures
    photo = data.with_name("secret-0.png")
    foods = [Food(name="peas")] if spec.takes_foods else None
    wanted, found = (next(predict(photo, model, force=True, foods=foods)) for model in (run, tmp_path / "onnx"))
    assert wanted.estimate["mass_g"] > 0 and found.estimate == pytest.approx(wanted.estimate, rel=0.01, abs=0.02)


def test_the_command_trains_on_from_a_run_without_being_told_its_recipe(spec, run, data, tmp_path):
    done = command("train", data, "--init", run, "--out", tmp_path, "--epochs", 1, "--json")
    assert done.exit_code == 0, done.stderr
    assert json.loads(done.stdout)["recipe"] == spec.name
    before, after = (open_model(each).model.state_dict() for each in (run, tmp_path))
    assert any(not torch.equal(before[name], after[name]) for name in after)


@pytest.mark.parametrize("pupil", recipes_taking("--teacher"))
def test_it_teaches_the_recipes_whose_specs_say_so(request, spec, pupil, run, data, tmp_path):
    assert isinstance(open_model(run), Teacher) == (spec.name in RECIPES["mobile"].teachers)
    student = tiny(request, RECIPES[pupil])
    if pupil in students_of(spec.name):
        assert choose_recipe(None, ["--teacher"], run).name == students_of(spec.name)[0]
        card = train(data, tmp_path, teacher=run, recipe=student)
        assert all(source in card.pretrained for source in read_card(run).pretrained)
    else:
        with pytest.raises(InputError, match=f"not {spec.name} into"):
            train(data, tmp_path, teacher=run, recipe=student)


def test_on_apples_gpu_nothing_trains_with_channels_last(request, spec, data, tmp_path, monkeypatch):
    """The CPU stands in for that device."""

    def inspect(_, loss):
        nodes, seen = [loss.grad_fn], set()
        while nodes:
            if (node := nodes.pop()) and node not in seen:
                seen.add(node)
                nodes += [source for source, _ in node.next_functions]
        results = [node._saved_result for node in seen if node.name() == "ReluBackward0"]
        results += [node._saved_input for node in seen if node.name() == "ConvolutionBackward0"]
        maps = [result for result in results if result.ndim == 4]
        assert all(each.is_contiguous() or not each.is_contiguous(memory_format=torch.channels_last) for each in maps)
        raise StopIteration

    assert device.memory_format(torch.device("mps")) == torch.contiguous_format
    monkeypatch.setattr(device, "_PLANAR_DEVICES", {"cpu"})
    monkeypatch.setattr(loop._Sums, "add", inspect)
    with pytest.raises(StopIteration):
        train(data, tmp_path, recipe=tiny(request, spec))


def test_its_options_set_its_settings_and_mean_the_same_in_other_recipes(spec):
    others = {option.name: option for each in RECIPES.values() for option in each.options}
    for option in spec.options:
        assert (option.setting or option.name) in {field.name for field in fields(spec.settings)}
        assert replace(option, setting="", convert=None) == replace(others[option.name], setting="", convert=None)
    assert resolve_name(f"portion_toolkit.training:{spec.settings.__name__}") is spec.settings
    assert spec.start == "imagenet" or read_card(STARTERS[spec.start]).recipe == spec.name
    assert f"{spec.name}: {spec.summary}" in " ".join(command("train", "--help").stdout.split())


@pytest.mark.parametrize("name", STARTERS)
def test_a_starters_name_serves_as_a_model_and_as_a_start(name):
    assert locate(name) == STARTERS[name]
    assert choose_recipe(name, []).name == read_card(STARTERS[name]).recipe


@pytest.mark.parametrize(
    ("options", "recipe"),
    [
        ([], next(iter(RECIPES))),
        (["--size", "small"], "mobile"),
        (["--init", "starter"], "foodmap"),
        (["--init", "starter", "--size", "large"], "mobile"),
        (["--init", "starter-tiny"], "mobile"),
        (["--teacher", "starter"], "foodmap"),
        (["--tune-backbone"], "foodmap"),
        (["--slots", 3], "geoportion"),
        (["--init", "imagenet", "--no-rgb"], "mfp3d"),
        (["--no-clouds", "--freeze-encoders"], "portionnet"),
    ],
)
def test_the_recipe_follows_from_the_options(options, recipe, tmp_path):
    assert f"Recipe: {recipe}." in command("train", tmp_path / "nowhere", "--out", tmp_path, *options).stderr


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--size", "small", "--slots", 3], "--size is for mobile; --slots is for geoportion"),
        (["--recipe", "mobile", "--cloud", "mesh"], "--cloud does not apply to the mobile recipe, only to mfp3d"),
        (["--init", "starter", "--no-rgb"], "--init is a foodmap model, which a mfp3d run cannot start from"),
        (["--init", "starter-tiny", "--no-rgb"], "--no-rgb does not apply"),
        (["--init", "starter-tiny", "--tune-backbone"], "--tune-backbone does not apply to the mobile recipe"),
        (["--recipe", "mobile", "--init", "starter-large"], "--init is a foodmap model"),
        (["--recipe", "mfp3d", "--encoder", "a", "--encoder", "b"], "only one --encoder"),
    ],
)
def test_options_that_do_not_go_together(options, cause, data, tmp_path):
    done = command("train", data, "--out", tmp_path, *options)
    assert done.exit_code == 2 and cause in done.stderr


@pytest.fixture
def begun(monkeypatch):
    """Stops a run where it would train, and holds its recipe's name and its start's card."""
    found = []

    def stop(self, job, start, teacher):
        found.extend([job.recipe.name, start.card])
        raise typer.Exit(7)

    for name in ("foodmap", "mobile"):
        monkeypatch.setattr(resolve_name(RECIPES[name].trainer), "__init__", stop)
    return found


@pytest.mark.parametrize(
    ("options", "recipe", "start"),
    [
        ("", "foodmap", "starter"),
        ("--init starter", "foodmap", "starter"),
        ("--init starter --size large", "mobile", TINY),
        ("--recipe mobile --init starter", "mobile", TINY),
        ("--teacher RUN", "mobile", TINY),
        ("--init starter --teacher RUN", "mobile", TINY),
    ],
)
def test_a_command_starts_from_its_recipes_own_starter(options, recipe, start, begun, data, portionnet, tmp_path):
    arguments = [portionnet if word == "RUN" else word for word in options.split()]
    assert command("train", data, "--out", tmp_path, *arguments).exit_code == 7
    assert begun == [recipe, read_card(STARTERS[start])]


@pytest.mark.parametrize("init", [None, "starter"])
def test_mobile_settings_start_from_the_tiny_starter(init, begun, data, tmp_path):
    with pytest.raises(typer.Exit):
        train(data, tmp_path, init=init, recipe=MobileRecipe())
    assert begun == ["mobile", read_card(STARTERS[TINY])]
