// A photo in, a portion out. Use it in a worker: a large photo keeps its thread busy for a moment.

import * as ort from "../runtime/ort.js";
import { readCard } from "./card.js";
import { heatMap } from "./heat.js";
import { decodePhoto, fit, placement } from "./photo.js";

const FRAME_WIDTHS_CM = [5, 200]; // outside them, the number is in another unit
const beside = (path) => new URL(path, import.meta.url).href;

ort.env.wasm.wasmPaths = { mjs: beside("../runtime/ort-wasm.js"), wasm: beside("../runtime/ort-wasm.wasm") };
ort.env.wasm.numThreads = 1; // more would need response headers that not every static host can set

export async function fetchFile(url) {
  const response = await fetch(url);
  if (!response.ok) throw new Error(`${url} could not be loaded (${response.status}).`);
  return response;
}

export class PortionEstimator {
  runtime = `onnxruntime-web ${ort.env.versions.web}, WebAssembly, one thread`;

  static async load(url) {
    const model = new Uint8Array(await (await fetchFile(url)).arrayBuffer());
    const card = readCard(model);
    const start = performance.now();
    const session = await ort.InferenceSession.create(model);
    return Object.assign(new PortionEstimator(), { card, session, loadMs: performance.now() - start });
  }

  /**
   * `frameWidthCm` is what the photo's long side spans at the table, or 0 for unknown.
   * A refused photo has no amounts. `low` and `high`, the 90% interval, and `food` and `heat` depend on the model.
   */
  async estimate(blob, frameWidthCm = 0) {
    const { card } = this;
    const { size, pixels, width } = await this.prepare(blob, frameWidthCm);
    const outputs = await this.run(pixels, width);
    const find = (kind, of) => card.outputs.find((port) => port.kind === kind && (!of || port.of === of));
    const values = (kind, of) => outputs[find(kind, of)?.name];
    if (values("refusal")?.[0] > 0) return { refused: true, amounts: [] };
    const scores = values("class_scores");
    const map = find("amount_map");
    return {
      refused: false,
      amounts: card.outputs
        .filter(({ kind }) => kind === "amount")
        .map(({ name, unit }) => ({
          name,
          unit,
          value: outputs[name][0],
          low: values("lower_bound", name)?.[0],
          high: values("upper_bound", name)?.[0],
        })),
      food: scores && card.classes[scores.indexOf(Math.max(...scores))],
      heat: map && heatMap(outputs[map.name], map.shape, size, card),
    };
  }

  /** The model's inputs. Its width spans the black bars too. */
  async prepare(blob, frameWidthCm = 0) {
    const [low, high] = FRAME_WIDTHS_CM;
    if (frameWidthCm !== 0 && !(frameWidthCm >= low && frameWidthCm <= high)) {
      throw new RangeError(`Give the photo's span in cm, from ${low} to ${high}.`);
    }
    const photo = await decodePhoto(blob, this.card);
    try {
      const width = (frameWidthCm * this.card.width) / placement(photo, this.card).width;
      return { size: { width: photo.width, height: photo.height }, pixels: fit(photo, this.card), width };
    } finally {
      photo.image.close();
    }
  }

  /** The network alone. Returns each output's values by its name. */
  async run(pixels, width) {
    const feeds = { image: new ort.Tensor("uint8", pixels, [1, this.card.height, this.card.width, 3]) };
    if (this.card.takesFrameWidth) feeds.frame_width_cm = new ort.Tensor("float32", [width], [1]);
    const tensors = await this.session.run(feeds);
    const outputs = this.card.outputs.map(({ name }) => [name, tensors[name].data]);
    if (!outputs.every(([, values]) => values.every(Number.isFinite))) {
      throw new Error("The model's answer is not a finite number: its file is damaged.");
    }
    return Object.fromEntries(outputs);
  }
}
