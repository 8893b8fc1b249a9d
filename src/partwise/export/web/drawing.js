// A shape as `drawing.py` packs it.

export async function unpackDrawing(packed) {
  const [positions, cells, triangles] = await Promise.all(
    [packed.positions, packed.cells, packed.triangles].map(words),
  );
  const drawing = { ...packed, positions: new Float32Array(positions.buffer), cells, triangles };
  return { ...drawing, boxes: cellBoxes(drawing) };
}

async function words(base64) {
  const text = atob(base64);
  const deflated = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) deflated[i] = text.charCodeAt(i);
  const stream = new Blob([deflated]).stream().pipeThrough(new DecompressionStream("deflate"));
  const bytes = new Uint8Array(await new Response(stream).arrayBuffer());
  const count = bytes.length / 4;
  return new Uint32Array(count).map(
    (_, i) => bytes[i] | (bytes[count + i] << 8) | (bytes[2 * count + i] << 16) | (bytes[3 * count + i] << 24),
  );
}

const emptyBox = () => ({ low: [Infinity, Infinity, Infinity], high: [-Infinity, -Infinity, -Infinity] });

function widen(box, axis, low, high) {
  box.low[axis] = Math.min(box.low[axis], low);
  box.high[axis] = Math.max(box.high[axis], high);
}

function cellBoxes({ positions, cells, shares }) {
  const boxes = shares.map(emptyBox);
  positions.forEach((value, i) => widen(boxes[cells[Math.floor(i / 3)]], i % 3, value, value));
  return boxes;
}

/** The middle of each group's box. `groupOf` has a group for each cell. */
export function groupCentres({ boxes }, groupOf) {
  const joined = [];
  boxes.forEach(({ low, high }, cell) => {
    const box = (joined[groupOf[cell]] ??= emptyBox());
    for (const axis of [0, 1, 2]) widen(box, axis, low[axis], high[axis]);
  });
  return joined.map(({ low, high }) => new DOMPoint(...low.map((end, axis) => (end + high[axis]) / 2 || 0)));
}
