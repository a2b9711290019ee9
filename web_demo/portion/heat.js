// A picture of where the model puts the grams.

import { placement } from "./photo.js";

const LONG_SIDE = 128;
const COLOURS = [[64, 32, 160], [240, 64, 96], [255, 240, 96]];

/** Translucent ImageData to stretch over the upright photo. `grams` is the model's map, of shape [1, rows, columns]. */
export function heatMap(grams, [, rows, columns], photo, frame) {
  const place = placement(photo, frame);
  const [width, height] = [photo.width, photo.height].map((side) => Math.ceil((LONG_SIDE * side) / place.long));
  const most = Math.max(1, ...grams);
  const heat = new ImageData(width, height);
  for (let y = 0; y < height; y++) {
    for (let x = 0; x < width; x++) {
      const [right, down] = [(x + 0.5) / width, (y + 0.5) / height];
      const [u, v] = place.turned ? [1 - down, right] : [right, down];
      const column = ((place.left + u * place.width) * columns) / frame.width;
      const row = ((place.top + v * place.height) * rows) / frame.height;
      const level = between(row - 0.5, rows, (r) => between(column - 0.5, columns, (c) => grams[r * columns + c])) / most;
      const colour = [0, 1, 2].map((channel) => between(2 * level, COLOURS.length, (n) => COLOURS[n][channel]));
      heat.data.set([...colour, Math.min(140, 400 * level)], 4 * (y * width + x));
    }
  }
  return heat;
}

/** Interpolate `value` over 0 to `count` - 1. */
function between(position, count, value) {
  const at = Math.min(Math.max(position, 0), count - 1);
  const low = Math.floor(at);
  return value(low) + (at - low) * (value(Math.ceil(at)) - value(low));
}
