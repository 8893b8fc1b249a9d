// The 3D view of every page: a shape's cells, gathered into groups that are coloured, hidden and moved.

import { attachOrbitControls, Camera } from "./camera.js";
import { element, onKeys } from "./dom.js";
import { Renderer } from "./renderer.js";

export const GREY = [196, 199, 204];
const PICK_RADIUS = 4; // CSS pixels
const IDENTITY = new DOMMatrix();

export class Viewport {
  /** The shortcuts that it takes. */
  static KEYS = ["r", "u"];

  /** These are given the cell under the pointer, or -1. `onStroke` takes a drag by returning `{extend, end}`. */
  onHover = (cell, event) => {};
  onClick = (cell, event) => {};
  onStroke = (cell, event) => null;

  #canvas = element("canvas");
  #line = element("div.axis");
  #camera = new Camera();
  #renderer;
  #geometry;
  #groupOf;
  #styles;
  #axis;
  #strokeStyles;
  #signature;
  #explosion = 0;
  #transforms = [];
  #isPickingCurrent = false;
  #isFrameRequested = false;
  #pointer = null;

  constructor(...controls) {
    const act = (action) => () => {
      action();
      this.#redraw(true);
    };
    const [reset, tip] = [act(() => this.#camera.reset()), act(() => this.#camera.cycleUpAxis())];
    const explode = element("input", { type: "range", min: 0, max: 1.5, step: 0.01, value: 0 });
    explode.oninput = act(() => (this.#explosion = explode.valueAsNumber));
    onKeys({ r: reset, u: tip });
    this.node = element(
      "main",
      {},
      this.#canvas,
      this.#line,
      element(
        "div.bar.bottom",
        {},
        element("label.slider", {}, "Explode", explode),
        controls,
        element("button", { onclick: tip, title: "Take the next axis for up (U)" }, "Tip over"),
        element(
          "button",
          { onclick: reset, title: "Drag to turn, right-drag to move, scroll to zoom (R)" },
          "Reset view",
        ),
      ),
    );

    this.#startRenderer();
    this.#canvas.addEventListener("webglcontextlost", (event) => event.preventDefault());
    this.#canvas.addEventListener("webglcontextrestored", () => this.#startRenderer());
    new ResizeObserver(() => this.#resize()).observe(this.#canvas);
    attachOrbitControls(this.#canvas, this.#camera, {
      moved: () => this.#redraw(true),
      hover: (event) => this.#hover(event),
      click: (event) => this.onClick(this.#cellAt(event), event),
      stroke: (event) => this.onStroke(this.#cellAt(event), event),
    });
  }

  /** Nothing is drawn until `show`. The camera stays where it is, unless the new shape stands another way. */
  async load(packed) {
    const geometry = await unpackGeometry(packed);
    if (String(geometry.orientation) !== String(this.#geometry?.orientation)) {
      const columns = [0, 1, 2].flatMap((column) => [...geometry.orientation.map((row) => row[column]), 0]);
      this.#camera.orientation = new DOMMatrix([...columns, 0, 0, 0, 1]);
    }
    this.#geometry = geometry;
    this.#styles = null;
    this.#isPickingCurrent = false;
    this.#renderer?.load(geometry);
  }

  /**
   * `groupOf` has a group for each cell, and `styles` has for each group `{colour, flags, hidden, transform}`.
   * `axis` is `{group, point, direction}`, a line that moves with its group. `stroke` cells have the `strokeColour`.
   */
  show(groupOf, styles, { axis, stroke = new Set(), strokeColour } = {}) {
    const signature = JSON.stringify([groupOf, styles, axis, [...stroke]]);
    if (this.#styles && signature === this.#signature) return;
    [this.#groupOf, this.#styles, this.#axis, this.#signature] = [groupOf, styles, axis, signature];
    this.#strokeStyles = new Map([...stroke].map((cell) => [cell, { colour: strokeColour, flags: 0 }]));
    this.#redraw(false);
  }

  /** Gives a function that puts the camera back where it is now. */
  saveView() {
    const view = { ...this.#camera };
    return () => {
      Object.assign(this.#camera, view);
      this.#redraw(true);
    };
  }

  /** The cells within `radius` of a point of the canvas, the nearest first. Both are in CSS pixels. */
  cellsNear(x, y, radius) {
    if (!this.#renderer || !this.#styles) return [];
    if (!this.#isPickingCurrent) this.#draw();
    const scale = this.#canvas.width / this.#canvas.clientWidth;
    const [pixels, column, row] = [radius * scale, x * scale, this.#canvas.height - y * scale].map(Math.round);
    const side = 2 * pixels + 1;
    const distance = (index) => Math.hypot((index % side) - pixels, Math.floor(index / side) - pixels);
    const cells = this.#renderer.cellsIn(column - pixels, row - pixels, side);
    const within = [...cells.keys()].filter((index) => cells[index] >= 0 && distance(index) <= pixels);
    return [...new Set(within.sort((a, b) => distance(a) - distance(b)).map((index) => cells[index]))];
  }

  #cellAt({ offsetX, offsetY }) {
    return this.cellsNear(offsetX, offsetY, PICK_RADIUS)[0] ?? -1;
  }

  /** At most one read of the picking buffer a frame, since each waits for the graphics card. */
  #hover(event) {
    const isWaiting = this.#pointer;
    this.#pointer = { event };
    if (isWaiting) return;
    requestAnimationFrame(() => {
      const { event } = this.#pointer;
      this.#pointer = null;
      this.onHover(event ? this.#cellAt(event) : -1, event);
    });
  }

  #startRenderer() {
    try {
      this.#renderer = new Renderer(this.#canvas);
    } catch (error) {
      this.node.append(element("p.notice", {}, error.message));
      return;
    }
    if (this.#geometry) this.#renderer.load(this.#geometry);
    this.#resize();
  }

  #resize() {
    const { clientWidth, clientHeight } = this.#canvas;
    this.#renderer?.resize(...[clientWidth, clientHeight].map((side) => Math.ceil(side * devicePixelRatio) || 1));
    this.#redraw(true);
  }

  #redraw(hasMoved) {
    this.#isPickingCurrent &&= !hasMoved;
    if (this.#isFrameRequested) return;
    this.#isFrameRequested = true;
    requestAnimationFrame(() => {
      this.#isFrameRequested = false;
      if (this.#renderer && this.#styles) this.#draw();
    });
  }

  #draw() {
    const centres = groupCentres(this.#geometry, this.#groupOf);
    const matrices = centres.map((centre, group) => this.#explode(centre, this.#styles[group].transform ?? IDENTITY));
    const transforms = new Float32Array(12 * this.#groupOf.length);
    const colours = new Float32Array(4 * this.#groupOf.length);
    this.#groupOf.forEach((group, cell) => {
      const { colour, flags = 0, hidden } = this.#strokeStyles.get(cell) ?? this.#styles[group];
      const m = matrices[group];
      const rows = [m.m11, m.m21, m.m31, m.m41, m.m12, m.m22, m.m32, m.m42, m.m13, m.m23, m.m33, m.m43];
      if (!hidden) transforms.set(rows, 12 * cell);
      colours.set([...colour.map((channel) => channel / 255), 4 * group + flags], 4 * cell);
    });

    const projection = this.#camera.projection(this.#canvas.width, this.#canvas.height);
    if (!this.#isPickingCurrent || transforms.some((value, index) => value !== this.#transforms[index])) {
      this.#renderer.pickingPass(transforms, this.#camera.view, projection);
      [this.#transforms, this.#isPickingCurrent] = [transforms, true];
    }
    this.#renderer.shadingPass(colours, projection, Math.max(1, Math.round(devicePixelRatio)));
    this.#drawAxis(matrices, centres, projection);
  }

  /** The exploded view: groups move out from the origin, and the whole shrinks to stay in view. */
  #explode(centre, transform) {
    const { x, y, z } = transform.transformPoint(centre);
    const shrunk = new DOMMatrix().scale3d(1 / (1 + 0.6 * this.#explosion));
    return shrunk.translate(this.#explosion * x, this.#explosion * y, this.#explosion * z).multiply(transform);
  }

  #drawAxis(matrices, centres, [xScale, yScale, near]) {
    this.#line.hidden = true;
    if (!this.#axis || !centres[this.#axis.group]) return;
    const { group, point, direction } = this.#axis;
    const { x, y, z } = centres[group];
    const middle = [x, y, z].reduce((sum, value, axis) => sum + (value - point[axis]) * direction[axis], 0);
    const modelView = this.#camera.view.multiply(matrices[group]);
    const ends = [-0.7, 0.7].map((end) =>
      modelView.transformPoint(new DOMPoint(...point.map((value, axis) => value + (middle + end) * direction[axis]))),
    );
    if (ends.some((end) => end.z > -near)) return;
    const [[x0, y0], [x1, y1]] = ends.map((end) => [
      (this.#canvas.clientWidth / 2) * (1 - (xScale * end.x) / end.z),
      (this.#canvas.clientHeight / 2) * (1 + (yScale * end.y) / end.z),
    ]);
    this.#line.hidden = false;
    this.#line.style.width = `${Math.hypot(x1 - x0, y1 - y0)}px`;
    this.#line.style.transform = `translate(${x0}px, ${y0}px) rotate(${Math.atan2(y1 - y0, x1 - x0)}rad)`;
  }
}

/** The typed arrays of a shape from `page_geometry`, with the bounding box of each cell. */
async function unpackGeometry(packed) {
  const [positions, cells, triangles] = await Promise.all(
    [packed.positions, packed.cells, packed.triangles].map(unpackWords),
  );
  const geometry = { ...packed, positions: new Float32Array(positions.buffer), cells, triangles };
  return { ...geometry, boxes: cellBoxes(geometry) };
}

/** Undo `_pack_array` of `html.py`: base64, deflate and the byte shuffle. */
async function unpackWords(base64) {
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

function expandBox(box, axis, low, high) {
  box.low[axis] = Math.min(box.low[axis], low);
  box.high[axis] = Math.max(box.high[axis], high);
}

function cellBoxes({ positions, cells, fractions }) {
  const boxes = fractions.map(emptyBox);
  positions.forEach((value, i) => expandBox(boxes[cells[Math.floor(i / 3)]], i % 3, value, value));
  return boxes;
}

/** The centre of each group's bounding box. `groupOf` has a group for each cell. */
function groupCentres({ boxes }, groupOf) {
  const groupBoxes = [];
  boxes.forEach(({ low, high }, cell) => {
    const box = (groupBoxes[groupOf[cell]] ??= emptyBox());
    for (const axis of [0, 1, 2]) expandBox(box, axis, low[axis], high[axis]);
  });
  return groupBoxes.map(({ low, high }) => new DOMPoint(...low.map((end, axis) => (end + high[axis]) / 2 || 0)));
}
