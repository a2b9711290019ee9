"""A model at each ONNX precision in the web app's runtime, in headless Chromium. Needs the `dev` extra and npm.

python benchmarks/web.py MODEL FOLDER [--photos FOLDER]

FOLDER keeps the files, so give each model its own. With photos, also how far the int8 answers move in a browser
that decodes a JPEG whole.
"""

import argparse
import base64
from pathlib import Path

import numpy as np

from browser import chromium, serving
from portion_export import bundle, export
from portion_export.benchmark.timing import cpu_name
from portion_export.gate.attempt import convert
from portion_export.run_source import source_of
from portion_export.targets import TARGETS
from portion_toolkit.artifact.run_folder import locate
from portion_toolkit.inference.checkpoint import load_checkpoint
from portion_toolkit.io.photo import find_photos

# The models take turns, so that whatever else the machine does slows them alike. A page's clock ticks in 0.1 ms, so
# each time is the mean of ten calls.
ROUNDS = """async ([names, rounds]) => {
    const { PortionEstimator } = await import("./site/portion/estimator.js");
    const picture = await (await fetch("site/model/self_test.jpg")).blob();
    const models = [];
    for (const name of names) models.push(await PortionEstimator.load(`${name}/model.onnx`));
    const { pixels } = await models[0].prepare(picture);
    const times = names.map(() => []);
    for (let round = 0; round < rounds; round++) {
        for (const [n, model] of models.entries()) {
            await model.run(pixels, 0);
            const start = performance.now();
            for (let call = 0; call < 10; call++) await model.run(pixels, 0);
            times[n].push((performance.now() - start) / 10);
        }
    }
    return [models[0].runtime, times];
}"""
BOTH_WAYS = """async (data) => {
    const { PortionEstimator } = await import("./site/portion/estimator.js");
    const model = (window.model ??= await PortionEstimator.load("int8/model.onnx"));
    const decoder = ImageDecoder, answers = [];
    for (window.ImageDecoder of [undefined, decoder]) {
        const outputs = await model.run((await model.prepare(new Blob([Uint8Array.fromBase64(data)]))).pixels, 0);
        answers.push([outputs.mass_g[0], outputs.energy_kcal[0]]);
    }
    return answers;
}"""
PHOTOS = 100
WARM_UP = 10  # rounds, in which the browser is still optimising the runtime's code


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="A starter's name or a run folder.")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rounds", type=int, default=40)
    parser.add_argument("--photos", type=Path)
    arguments = parser.parse_args()
    folder, precisions = arguments.folder, TARGETS["onnx"].auto
    if not (folder / "onnx").exists():
        export(arguments.model, target="onnx", precision="fp32", out=folder)
    bundle(folder, app="web", out=folder / "site")
    for precision in precisions:
        if not (folder / precision / "model.onnx").exists():
            (folder / precision).mkdir(exist_ok=True)
            convert(source_of(load_checkpoint(locate(arguments.model))), "onnx", precision, folder / precision)
    with serving(folder) as host, chromium() as browser:
        page = browser.new_page()
        page.goto(host)
        runtime, times = page.evaluate(ROUNDS, [precisions, WARM_UP + arguments.rounds])
        print(f"{runtime}, in Chromium {browser.version} on {cpu_name()}")
        if arguments.photos:
            photos = find_photos(arguments.photos)
            files = [photo.read_bytes() for photo in photos[:: max(1, len(photos) // PHOTOS)][:PHOTOS]]
            answers = np.array([page.evaluate(BOTH_WAYS, base64.b64encode(file).decode()) for file in files])
            moved = 100 * np.abs(answers[:, 0] / answers[:, 1] - 1)
            print(f"Decoded whole, {len(files)} photos' mass and energy move by {moved.mean(0).round(1)}% on average")
            print(f"and {moved.max(0).round(1)}% at worst.")
    print("| precision | file | median | lower quartile |")
    for precision, taken in zip(precisions, times, strict=True):
        median, low = np.percentile(taken[WARM_UP:], [50, 25])
        size = (folder / precision / "model.onnx").stat().st_size
        print(f"| `{precision}` | {size / 1e6:.1f} MB | {median:.1f} ms | {low:.1f} ms |")


if __name__ == "__main__":
    main()
