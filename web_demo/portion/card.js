// The model card: everything that an app knows about its model. It travels inside the ONNX file.

const FORMAT_VERSION = 3;
const CARD_KEY = "portion_card";
const METADATA_FIELD = 14; // ModelProto.metadata_props, which onnxruntime-web does not expose

/** The length-delimited fields of a protocol buffer message, as [number, bytes]. */
function* fields(bytes) {
  let at = 0;
  const varint = () => {
    let value = 0;
    for (let scale = 1; ; scale *= 128) {
      value += (bytes[at] & 127) * scale;
      if (!(bytes[at++] & 128)) return value;
    }
  };
  while (at < bytes.length) {
    const tag = varint();
    const [type, size] = [tag & 7, varint()];
    if (type === 2) yield [tag >>> 3, bytes.subarray(at, (at += size))];
    else if (type !== 0) return;
  }
}

export function readCard(model) {
  const text = new TextDecoder();
  for (const [number, bytes] of fields(model)) {
    const entry = number === METADATA_FIELD && new Map(fields(bytes));
    if (entry && text.decode(entry.get(1)) === CARD_KEY) return parseCard(text.decode(entry.get(2)));
  }
  throw new Error("The model has no card: portion-export did not write it.");
}

function parseCard(json) {
  const card = JSON.parse(json);
  if (card.format_version > FORMAT_VERSION) throw new Error("The model is newer than this app. Bundle it again.");
  if (card.kind !== "dish") throw new Error(`This app cannot show a model of kind "${card.kind}".`);
  const [, height, width] = card.inputs.find((port) => port.name === "image").shape;
  const outputs = card.format_version < 3 ? card.outputs.map((port) => withKind(port, card.means)) : card.outputs;
  return {
    width,
    height,
    takesFrameWidth: card.inputs.some((port) => port.name === "frame_width_cm"),
    outputs,
    quantities: outputs.filter(({ kind }) => kind === "amount").map(({ name }) => name),
    classes: card.classes,
    limits: card.limits,
    sources: [...card.training_data, ...card.pretrained],
    precision: card.exported.precision,
  };
}

/** Formats 1 and 2 knew an output by its name alone. */
function withKind(port, means) {
  const { name } = port;
  const [, of, ending] = name.match(/(.*)_(.*)/) ?? [];
  if (name in means) return { ...port, kind: "amount", unit: ending.replace("ml", "mL") };
  if (ending === "low") return { ...port, kind: "lower_bound", of };
  if (ending === "high") return { ...port, kind: "upper_bound", of };
  return { ...port, kind: name === "mass_map" ? "amount_map" : name };
}
