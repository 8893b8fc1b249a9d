// The 3D view of every page: a shape's cells, gathered into groups that are coloured, hidden and moved.

import { Camera, steer } from "./camera.js";
import { element, onKeys } from "./dom.js";
import { groupCentres, unpackDrawing } from "./drawing.js";
import { Renderer } from "./renderer.js";

export const GREY = [196, 199, 204];
const STILL = new DOMMatrix();

export class Stage {
  /** The shortcuts that it takes. */
  static KEYS = ["r", "u"];

  /** These hear of the cell under the pointer, or -1. `onStroke` may return what `steer` takes for a stroke. */
  onHover = (cell, event) => {};
  onClick = (cell, event) => {};
  onStroke = (cell, event) => null;

  #canvas = element("canvas");
  #line = element("div.axis");
  #camera = new Camera();
  #renderer;
  #drawing;
  #groupOf;
  #looks;
  #axis;
  #wet;
  #signature;
  #spread = 0;
  #placements = [];
  #isSurveyed = false;
  #isDue = false;
  #pointer = null;

  constructor(...controls) {
    const act = (action) => () => {
      action();
      this.#redraw(true);
    };
    const [reset, tip] = [act(() => this.#camera.reset()), act(() => this.#camera.tip())];
    const explode = element("input", { type: "range", min: 0, max: 1.5, step: 0.01, value: 0 });
    explode.oninput = act(() => (this.#spread = explode.valueAsNumber));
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
    steer(this.#canvas, this.#camera, {
      moved: () => this.#redraw(true),
      hover: (event) => this.#hover(event),
      click: (event) => this.onClick(this.#cellAt(event), event),
      stroke: (event) => this.onStroke(this.#cellAt(event), event),
    });
  }

  /** Nothing is drawn until `show`. The eye stays where it is, unless the new shape stands another way. */
  async load(packed) {
    const drawing = await unpackDrawing(packed);
    if (String(drawing.upright) !== String(this.#drawing?.upright)) {
      const columns = [0, 1, 2].flatMap((column) => [...drawing.upright.map((row) => row[column]), 0]);
      this.#camera.upright = new DOMMatrix([...columns, 0, 0, 0, 1]);
    }
    this.#drawing = drawing;
    this.#looks = null;
    this.#isSurveyed = false;
    this.#renderer?.load(drawing);
  }

  /**
   * `groupOf` has a group for each cell, and `looks` has for each group `{colour, marks, hidden, motion}`.
   * `axis` is `{group, point, direction}`, a line that moves with its group. `wet` cells have a colour of their own.
   */
  show(groupOf, looks, { axis, wet = new Set(), wetColour } = {}) {
    const signature = JSON.stringify([groupOf, looks, axis, [...wet]]);
    if (this.#looks && signature === this.#signature) return;
    [this.#groupOf, this.#looks, this.#axis, this.#signature] = [groupOf, looks, axis, signature];
    this.#wet = new Map([...wet].map((cell) => [cell, { colour: wetColour, marks: 0 }]));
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
    if (!this.#renderer || !this.#looks) return [];
    if (!this.#isSurveyed) this.#draw();
    const scale = this.#canvas.width / this.#canvas.clientWidth;
    const [reach, column, row] = [radius * scale, x * scale, this.#canvas.height - y * scale].map(Math.round);
    const side = 2 * reach + 1;
    const distance = (index) => Math.hypot((index % side) - reach, Math.floor(index / side) - reach);
    const cells = this.#renderer.cellsIn(column - reach, row - reach, side);
    const within = [...cells.keys()].filter((index) => cells[index] >= 0 && distance(index) <= reach);
    return [...new Set(within.sort((a, b) => distance(a) - distance(b)).map((index) => cells[index]))];
  }

  #cellAt({ offsetX, offsetY }) {
    return this.cellsNear(offsetX, offsetY, 4)[0] ?? -1;
  }

  /** At most one look a frame, since each waits for the graphics card. */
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
    if (this.#drawing) this.#renderer.load(this.#drawing);
    this.#resize();
  }

  #resize() {
    const { clientWidth, clientHeight } = this.#canvas;
    this.#renderer?.resize(...[clientWidth, clientHeight].map((side) => Math.ceil(side * devicePixelRatio) || 1));
    this.#redraw(true);
  }

  #redraw(hasMoved) {
    this.#isSurveyed &&= !hasMoved;
    if (this.#isDue) return;
    this.#isDue = true;
    requestAnimationFrame(() => {
      this.#isDue = false;
      if (this.#renderer && this.#looks) this.#draw();
    });
  }

  #draw() {
    const centres = groupCentres(this.#drawing, this.#groupOf);
    const matrices = centres.map((centre, group) => this.#placement(centre, this.#looks[group].motion ?? STILL));
    const placements = new Float32Array(12 * this.#groupOf.length);
    const colours = new Float32Array(4 * this.#groupOf.length);
    this.#groupOf.forEach((group, cell) => {
      const { colour, marks = 0, hidden } = this.#wet.get(cell) ?? this.#looks[group];
      const m = matrices[group];
      const rows = [m.m11, m.m21, m.m31, m.m41, m.m12, m.m22, m.m32, m.m42, m.m13, m.m23, m.m33, m.m43];
      if (!hidden) placements.set(rows, 12 * cell);
      colours.set([...colour.map((channel) => channel / 255), 4 * group + marks], 4 * cell);
    });

    const lens = this.#camera.lens(this.#canvas.width, this.#canvas.height);
    if (!this.#isSurveyed || placements.some((value, index) => value !== this.#placements[index])) {
      this.#renderer.survey(placements, this.#camera.view, lens);
      [this.#placements, this.#isSurveyed] = [placements, true];
    }
    this.#renderer.paint(colours, lens, Math.max(1, Math.round(devicePixelRatio)));
    this.#drawAxis(matrices, centres, lens);
  }

  /** Groups fly out from the origin, and the whole shrinks to stay in view. */
  #placement(centre, motion) {
    const { x, y, z } = motion.transformPoint(centre);
    const shrunk = new DOMMatrix().scale3d(1 / (1 + 0.6 * this.#spread));
    return shrunk.translate(this.#spread * x, this.#spread * y, this.#spread * z).multiply(motion);
  }

  #drawAxis(matrices, centres, [xScale, yScale, near]) {
    this.#line.hidden = true;
    if (!this.#axis || !centres[this.#axis.group]) return;
    const { group, point, direction } = this.#axis;
    const { x, y, z } = centres[group];
    const abreast = [x, y, z].reduce((sum, own, axis) => sum + (own - point[axis]) * direction[axis], 0);
    const toEye = this.#camera.view.multiply(matrices[group]);
    const ends = [-0.7, 0.7].map((reach) =>
      toEye.transformPoint(new DOMPoint(...point.map((own, axis) => own + (abreast + reach) * direction[axis]))),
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
