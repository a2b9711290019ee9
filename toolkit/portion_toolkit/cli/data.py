"""portion-data"""

import json
from pathlib import Path
from typing import Annotated, Literal

import typer

from portion_toolkit.cli.foods import LlmBoxes, LlmConnections
from portion_toolkit.cli.shell import Json, example, new_app, running, show, show_table, suggest
from portion_toolkit.errors import listed

app = new_app()


@app.callback(epilog=example("portion-data check meals/labels.csv"))
def main() -> None:
    """Inspect, download, label and render datasets, and add point clouds to them."""


@app.command(epilog=example("portion-data check meals/labels.csv"))
def check(
    data: Annotated[list[Path], typer.Argument(help="Dataset folders or label sheets, checked as one.")],
    as_json: Json = False,
) -> None:
    """Show counts, label ranges, absurd rows, broken files and groups that leak across splits."""
    with running():
        from portion_toolkit.data.check import check

        found = check(data)
        if as_json:
            print(found.model_dump_json())
        else:
            splits = ", ".join(f"{count} {name}" for name, count in found.splits.items())
            show(f"{found.photos} photos ({splits}) in {found.groups} groups, with {found.classes} classes.")
            show(f"Labels: {found.weighed} weighed, {found.model_labelled} model-labelled, {found.rendered} rendered.")
            show(f"Clouds: {found.metric_clouds} metric, {found.scale_free_clouds} scale-free.\n")
            rows = [[name, *(f"{value:.5g}" for _, value in span)] for name, span in found.labels.items()]
            if foods := found.foods:
                counts = f"{foods.count} foods of {foods.names} names on {foods.photos} photos"
                show(f"{counts}: {foods.with_box} with a box, and at most {foods.most_on_a_plate} on a plate.\n")
                rows += [["each food's mass_g", *(f"{value:.5g}" for _, value in foods.mass_g)]] if foods.mass_g else []
            show_table(["quantity", "photos", "lowest", "median", "highest"], rows)
            for title, lines in {
                "To mend": found.faults,
                "In more than one split": found.leaks,
                "Left out": found.left_out,
                "Unusual, but kept": found.unusual,
            }.items():
                if lines:
                    show("\n  ".join([f"\n{title}:", *lines]))
        if not found.passed:
            raise typer.Exit(1)
        suggest("portion-train", *data, "--out", "runs/mine")


@app.command(epilog=example("portion-data fetch nutrition5k --out nutrition5k"))
def fetch(
    name: Annotated[Literal["nutrition5k", "fndds"], typer.Argument(help="The dataset, or USDA's nutrient table.")],
    out: Annotated[
        Path | None, typer.Option(help="The folder to fill. Default: the dataset's name; for fndds, your cache.")
    ] = None,
    url: Annotated[str | None, typer.Option(help="A mirror to download from.")] = None,
    connections: Annotated[int, typer.Option(min=1, max=64, help="Files at a time.")] = 16,
    as_json: Json = False,
) -> None:
    """Download Nutrition5k's labels, overhead photos and depth maps, or FNDDS. The same command resumes."""
    with running():
        if name == "fndds":
            from portion_toolkit.meals.nutrients import fetch_fndds

            folder = fetch_fndds(out, url=url)
            show(json.dumps({"folder": str(folder)}) if as_json else f"FNDDS is in {folder}.")
            suggest("portion-predict", "PHOTO", "--model", "RUN", "--foods", "foods.json", out and "--fndds", out)
            return
        from portion_toolkit.data.fetch import NUTRITION5K_URL, fetch_nutrition5k

        out = out or Path(name)
        done = fetch_nutrition5k(out, url=url or NUTRITION5K_URL, connections=connections)
        if as_json:
            print(done.model_dump_json())
        else:
            show(f"{done.downloaded} files downloaded to {out}; {done.already_there} were there already.")
            if done.not_on_the_server:
                show(listed("Listed, but not on the server:", done.not_on_the_server))
        suggest("portion-data", "check", out)


@app.command(
    epilog=example("portion-data label photos --llm-url http://localhost:11434/v1 --llm-model qwen3-vl:8b --out meals")
)
def label(
    photos: Annotated[list[Path], typer.Argument(help="Photos, or folders of them.")],
    llm_url: Annotated[str, typer.Option(help="An OpenAI-compatible endpoint. The photos are sent to it.")],
    llm_model: Annotated[str, typer.Option(help="Its vision model.")],
    out: Annotated[Path, typer.Option(help="The folder to write labels.csv and foods.csv in.")],
    llm_boxes: LlmBoxes = None,
    llm_connections: LlmConnections = 4,
    fndds: Annotated[
        Path | None,
        typer.Option(help="USDA's FNDDS workbook or its folder, for rarer foods. Default: the fetched one, if any."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Have a multimodal LLM list each photo's foods, boxes and grams, to train on. The same command resumes."""
    with running():
        from portion_toolkit.meals.labelling import label

        done = label(
            photos, out, url=llm_url, model=llm_model, boxes=llm_boxes, connections=llm_connections, fndds=fndds
        )
        if as_json:
            print(done.model_dump_json())
        else:
            show(f"{done.sheet}: {done.photos} photos, model-labelled. {done.empty_dishes} are empty dishes, at 0 g.")
            if done.unmatched:
                names = ", ".join(f"{name} ({count})" for name, count in done.unmatched.items())
                show(
                    f"{done.without_nutrients} have grams but no kcal or macros, as these foods are unmatched: {names}"
                )
            for title, lines in {"Left out": done.left_out, "Failed, and left out": done.failed}.items():
                if lines:
                    show("\n  ".join([f"\n{title}:", *lines]))
        suggest("portion-train", out, "--out", "runs/mine")
        if done.failed:
            raise typer.Exit(2)


@app.command(epilog=example("portion-data render --out scenes --scenes 500"))
def render(
    out: Annotated[Path, typer.Option(help="The dataset folder to write.")],
    scenes: Annotated[int, typer.Option(min=1, help="How many it should hold.")],
    menu: Annotated[
        Literal["dishes", "snacks"], typer.Option(help="Dinner plates, or whole fruit and baked things from closer.")
    ] = "dishes",
    scans: Annotated[Path | None, typer.Option(help="A folder of closed meshes, in metres, to serve as well.")] = None,
    tables: Annotated[Path | None, typer.Option(help="A folder of photos of table tops.")] = None,
    width: Annotated[int, typer.Option(min=64, max=4096, help="Of each photo, in pixels.")] = 512,
    samples: Annotated[int, typer.Option(min=1, max=1024, help="Light paths to a pixel: more is smoother.")] = 4,
    seed: Annotated[int, typer.Option(min=0, help="Another seed gives other dishes.")] = 0,
    as_json: Json = False,
) -> None:
    """Render labelled scenes, each with depth, masks, boxes, a cloud and exact volumes. The same command resumes."""
    with running():
        from portion_toolkit.rendering import render

        sheet = render(out, scenes, menu=menu, scans=scans, tables=tables, width=width, samples=samples, seed=seed)
        show(json.dumps({"sheet": str(sheet)}) if as_json else f"The scenes are listed in {sheet}.")
        suggest("portion-train", out, "--out", "runs/rendered")


@app.command(epilog=example("portion-data clouds meals --estimate"))
def clouds(
    data: Annotated[Path, typer.Argument(help="A dataset folder or a label sheet.")],
    out: Annotated[Path | None, typer.Option(help="Default: with-clouds, in the dataset's folder.")] = None,
    estimate: Annotated[
        bool, typer.Option("--estimate", help="Estimate depth for photos with no scan or depth map (1.4 GB download).")
    ] = False,
    meshes: Annotated[
        Path | None,
        typer.Option(help="A folder of an image-to-3D tool's meshes, named after the photos, to use instead."),
    ] = None,
    depth_model: Annotated[str | None, typer.Option(help="Another ZoeDepth model, by hub name or folder.")] = None,
    depth_size: Annotated[int, typer.Option(min=384, max=1024, help="The long side that it sees, in pixels.")] = 512,
    as_json: Json = False,
) -> None:
    """Make and cache a point cloud for each photo, and write a label sheet that lists them."""
    with running():
        from portion_toolkit.clouds.adding import ZOEDEPTH, add_clouds

        added = add_clouds(
            data, out, estimate=estimate, depth_model=depth_model or ZOEDEPTH, depth_size=depth_size, meshes=meshes
        )
        if as_json:
            print(added.model_dump_json())
        else:
            show(f"{added.sheet}: {added.metric} metric clouds, {added.scale_free} scale-free ({added.cached} cached).")
            if added.without:
                show(f"{added.without} photos have none.")
            if added.broken:
                show("\n  ".join(["Broken:", *added.broken]))
        if added.broken:
            raise typer.Exit(2)
        suggest("portion-train", added.sheet, "--out", "runs/mine")
