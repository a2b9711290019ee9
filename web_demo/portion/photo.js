// The resize rule: upright, sRGB, a portrait turned a quarter clockwise, the whole frame fitted with an antialiased
// bilinear filter, centred on black. A canvas's own scaling differs between browsers, and would change the portion.

const STRIP = 2048 * 2048; // pixels on a canvas at once. Safari on a phone gives none that would hold a large photo
const SPARE = 2; // times the size needed that a JPEG's decoder keeps, to leave the filter its work
const BITS = 22; // of the filter's fixed-point weights, as in training

/** A Blob as an upright `image` with its size, to be shrunk into `frame`. Close the image afterwards. */
export async function decodePhoto(blob, frame) {
  const small = await smallJpeg(blob, frame).catch(() => undefined);
  const image = small ?? (await createImageBitmap(blob).catch(() => undefined));
  if (!image) throw new Error("This browser cannot read that file as a photo. Try a JPEG or a PNG.");
  return { image, width: image.displayWidth ?? image.width, height: image.displayHeight ?? image.height };
}

/** Part of a photo as sRGB pixels. Transparency becomes black. */
function pixelsOf(photo, left, top, width, height) {
  const pen = new OffscreenCanvas(width, height).getContext("2d", { alpha: false, willReadFrequently: true });
  pen.drawImage(photo.image, -left, -top, photo.width, photo.height);
  return pen.getImageData(0, 0, width, height).data;
}

/** How many times smaller a JPEG with these sides is decoded. */
function jpegShrink(sides, frame) {
  const scale = SPARE * Math.min(frame.width / Math.max(...sides), frame.height / Math.min(...sides));
  const roundToEven = (x) => (x % 1 === 0.5 ? 2 * Math.round(x / 2) : Math.round(x));
  return [8, 4, 2].find((shrink) => sides.every((side) => side >= shrink * Math.max(1, roundToEven(side * scale)))) ?? 1;
}

/** A large JPEG at the fraction of its size that training used, if the browser can: it is faster, and the same pixels. */
async function smallJpeg(blob, frame) {
  if (!globalThis.ImageDecoder) return;
  const data = new DataView(await blob.arrayBuffer());
  if (data.getUint16(0) !== 0xffd8) return;
  let at = 2;
  while (![0xffc0, 0xffc1, 0xffc2].includes(data.getUint16(at))) at += 2 + data.getUint16(at + 2); // to the frame header
  const [height, width] = [data.getUint16(at + 5), data.getUint16(at + 7)];
  const shrink = jpegShrink([width, height], frame);
  if (shrink === 1) return;
  const [desiredWidth, desiredHeight] = [width, height].map((side) => Math.ceil(side / shrink));
  const decoder = new ImageDecoder({ data, type: "image/jpeg", desiredWidth, desiredHeight });
  const { image } = await decoder.decode().finally(() => decoder.close());
  if ("rotation" in image) return image;
  image.close(); // this browser's frames may not know which way is up
}

/** Where a photo, turned if it is a portrait, lies in the frame. Lengths round half up. */
export function placement(photo, frame) {
  const [long, short] = [Math.max(photo.width, photo.height), Math.min(photo.width, photo.height)];
  const wide = long * frame.height >= short * frame.width;
  const width = wide ? frame.width : Math.max(1, Math.round((long * frame.height) / short));
  const height = wide ? Math.max(1, Math.round((short * frame.width) / long)) : frame.height;
  const [left, top] = [(frame.width - width) >> 1, (frame.height - height) >> 1];
  return { left, top, width, height, long, short, turned: photo.height > photo.width };
}

/** The model's input: RGB bytes, row by row. */
export function fit(photo, frame) {
  const { left, top, width, height, long, short, turned } = placement(photo, frame);
  const columns = new Uint8ClampedArray(3 * width * short);
  const most = Math.ceil(STRIP / long);
  for (let first = 0; first < short; first += most) {
    const lines = Math.min(most, short - first);
    const strip = turned
      ? resample(pixelsOf(photo, first, 0, lines, long), 4 * lines * (long - 1), -4 * lines, 4, long, lines, width)
      : resample(pixelsOf(photo, 0, first, long, lines), 0, 4, 4 * long, long, lines, width);
    for (let x = 0; x < width; x++) {
      columns.set(strip.subarray(3 * lines * x, 3 * lines * (x + 1)), 3 * (short * x + first));
    }
  }
  const rows = resample(columns, 0, 3, 3 * short, short, width, height);
  const pixels = new Uint8Array(3 * frame.width * frame.height);
  for (let y = 0; y < height; y++) {
    pixels.set(rows.subarray(3 * width * y, 3 * width * (y + 1)), 3 * ((top + y) * frame.width + left));
  }
  return pixels;
}

/** Filter each of `lines` lines from `length` pixels to `target`. The result is transposed: [target][lines][RGB]. */
function resample(source, start, along, across, length, lines, target) {
  const result = new Uint8ClampedArray(3 * target * lines);
  const scale = length / target;
  const reach = Math.max(scale, 1);
  for (let n = 0, out = 0; n < target; n++) {
    const centre = (n + 0.5) * scale;
    const first = Math.max(0, Math.trunc(centre - reach + 0.5));
    const count = Math.min(length, Math.trunc(centre + reach + 0.5)) - first;
    const tent = Array.from({ length: count }, (_, k) => Math.max(0, 1 - Math.abs(first + k + 0.5 - centre) / reach));
    const total = tent.reduce((sum, weight) => sum + weight);
    const weights = Int32Array.from(tent, (weight) => Math.round((weight / total) * 2 ** BITS));
    for (let line = 0; line < lines; line++) {
      for (let channel = 0; channel < 3; channel++) {
        let sum = 1 << (BITS - 1);
        let at = start + line * across + first * along + channel;
        for (let k = 0; k < count; k++, at += along) sum += weights[k] * source[at];
        result[out++] = sum >> BITS;
      }
    }
  }
  return result;
}
