"""Every import, command and option that version 0.1 documented. Add to these lists, and never take from them."""

import inspect
import shlex
import tomllib
from pathlib import Path
from pkgutil import resolve_name

import pytest
import typer
from typer.testing import CliRunner

ROOT = Path(__file__).parents[1]
SCRIPTS = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["scripts"]

# Each one's positional parameters and, after the star, its keywords.
CALLABLES = {
    "portion_export:bench": "models * threads photo",
    "portion_export:bundle": "exports * app out runtime",
    "portion_export:evaluate": "model * data split per_photo clouds frame_width detector fndds",
    "portion_export:export": "model * target data precision out thumbnails names fndds",
    "portion_export:open_model": "model * accelerated",
    "portion_export:predict": "photos model * force frame_width_cm overlay foods detector fndds per_food",
    "portion_toolkit.clouds.adding:add_clouds": "data out * estimate depth_model depth_size meshes",
    "portion_toolkit.data.check:check": "data *",
    "portion_toolkit.data.fetch:fetch_nutrition5k": "out * url connections",
    "portion_toolkit.food:Food": "* name box density mass_g",
    "portion_toolkit.meals.detector:Detector": "url model * ask_grams",
    "portion_toolkit.meals.nutrients:fetch_fndds": "out * url",
    "portion_toolkit.meals.nutrients:open_table": "*",
    "portion_toolkit.meals.queries:pair": "found weighed *",
    "portion_toolkit.meals.queries:read_foods": "path *",
    "portion_toolkit.rendering:render": "out scenes * menu scans tables width samples seed",
    "portion_toolkit.training:train": "data out * init recipe teacher detector fndds",
    "portion_toolkit.training:GeoPortionRecipe": "* epochs encoder name_encoder slots",
    "portion_toolkit.training:Mfp3dRecipe": "* epochs cloud rgb encoder freeze_encoders",
    "portion_toolkit.training:MobileRecipe": "* epochs image_size image_teacher quantization_aware heights staging",
    "portion_toolkit.training:PortionNetRecipe": "* epochs encoders freeze_encoders clouds heights",
    "portion_toolkit.training:Staging": "* zoomed cut_out joined foodless light",
}
EXCEPTIONS = ["portion_toolkit.errors:InputError", "portion_toolkit.meals.detector:EndpointError"]

LLM = "--llm-url http://localhost/v1 --llm-model m --llm-grams --llm-connections 2 --fndds F --llm-boxes yxyx-1000"
# Words joined by a bar are tried in turn.
COMMANDS = [
    "portion-export --target coreml|executorch|onnx|all",
    "portion-export RUN --target all --data D --out O --thumbnails --names N --fndds F --json",
    "portion-export RUN --target onnx --precision auto|int8|w8|fp16|fp32",
    "portion-predict A B --model M --force --frame-width-cm 30 --overlay O --foods F --per-food P --json",
    f"portion-predict A {LLM}|xyxy-1000|xyxy-pixels|xyxy-fractions",
    f"portion-eval RUN --data D --split train|val|test|all --per-photo P --clouds --frame-width {LLM} --json",
    "portion-eval --data D",
    "portion-bench A B --threads 1 --threads 4 --photo P --out O --json",
    "portion-bundle EXPORTS --app android|ios|web --out O --runtime R --json",
    "portion-data check A B --json",
    "portion-data fetch nutrition5k|fndds",
    "portion-data fetch fndds --out O --url http://localhost --connections 2 --json",
    "portion-data render --out O --scenes 5 --menu dishes|snacks --scans S --tables T --width 256 --samples 1 --seed 1",
    "portion-data clouds D --out O --estimate --meshes M --depth-model Z --depth-size 384 --json",
]
TRAINING = [
    "--init starter|imagenet --epochs 2 --batch 4 --accumulate 2 --seed 1 --json",
    "--size small|base|large --image-teacher V --no-quantization-aware --no-clouds --heights 0.5",
    "--teacher RUN",
    "--recipe mobile|portionnet|geoportion|mfp3d --clouds --quantization-aware --rgb",
    "--recipe portionnet --encoder A --encoder B --freeze-encoders --no-clouds --heights 0.5",
    f"--recipe geoportion --encoder A --name-encoder N --slots 8 {LLM}",
    "--recipe mfp3d --encoder A --freeze-encoders --no-rgb --cloud depth|scanned|normalised|mesh",
]


def spelt_out(lines):
    for line in lines:
        choices = next((word for word in line.split() if "|" in word), "")
        yield from (line.replace(choices, choice) for choice in choices.split("|"))


@pytest.mark.parametrize("name", CALLABLES)
def test_a_function_takes_its_arguments(name):
    positional, keywords = (part.split() for part in CALLABLES[name].split("*"))
    signature = inspect.signature(resolve_name(name))
    bound = signature.bind(*positional, **{keyword: keyword for keyword in keywords})
    assert bound.arguments == {parameter: parameter for parameter in positional + keywords}


@pytest.mark.parametrize("name", EXCEPTIONS)
def test_an_exception_can_be_caught(name):
    assert issubclass(resolve_name(name), Exception)


@pytest.mark.parametrize("line", list(spelt_out(COMMANDS)))
def test_a_command_takes_its_options(line, monkeypatch):
    """It is stopped where its work would begin. Other tests run each command."""
    program, *arguments = shlex.split(line)
    app = resolve_name(SCRIPTS[program])
    calls = []
    for command in app.registered_commands:

        def record(**given):
            calls.append(given)

        record.__name__ = command.callback.__name__
        record.__signature__ = inspect.signature(command.callback)
        monkeypatch.setattr(command, "callback", record)
    done = CliRunner().invoke(app, arguments)
    assert done.exit_code == 0 and len(calls) == 1, done.output


@pytest.mark.parametrize("options", list(spelt_out(TRAINING)))
def test_training_takes_its_options_together(options, monkeypatch):
    def stop(*_, **__):
        raise typer.Exit(7)

    monkeypatch.setattr("portion_toolkit.training.run.train", stop)
    arguments = [str(ROOT / "tests/format-2/portionnet/run") if word == "RUN" else word for word in options.split()]
    done = CliRunner().invoke(resolve_name(SCRIPTS["portion-train"]), ["A", "B", "--out", "O", *arguments])
    assert done.exit_code == 7, done.output
