// An orbit camera round a shape of radius 1, and its controls.

const FOCAL_LENGTH = 4; // in half heights of the view
const HOME = { azimuth: -34, elevation: 20, distance: 4.7 };
const [MIN_DISTANCE, MAX_DISTANCE] = [0.05, 30];
const SCENE_RADIUS = 6; // bounds the shape when it is exploded or its joints move
const DRAG_THRESHOLD = 5; // CSS pixels
const DEGREES_PER_PIXEL = 0.4;

export class Camera {
  constructor() {
    this.orientation = new DOMMatrix();
    this.reset();
  }

  reset() {
    Object.assign(this, HOME, { target: new DOMPoint() });
  }

  /** Take the next axis for up, for files that do not say which it is. */
  cycleUpAxis() {
    this.orientation = new DOMMatrix().rotateAxisAngle(1, 1, 1, -120).multiply(this.orientation);
    this.reset();
  }

  orbit(right, down) {
    this.azimuth -= right;
    this.elevation = Math.max(-90, Math.min(90, this.elevation + down));
  }

  /** By half heights of the view. */
  pan(right, up) {
    const scale = this.distance / FOCAL_LENGTH;
    const step = this.#rotation.inverse().transformPoint({ x: -right * scale, y: -up * scale });
    this.target = new DOMMatrix().translate(step.x, step.y, step.z).transformPoint(this.target);
  }

  /** The point at (right, up) from the centre of the view stays where it is. */
  zoom(factor, right, up) {
    const distance = Math.max(MIN_DISTANCE, Math.min(MAX_DISTANCE, this.distance * factor));
    const change = distance / this.distance - 1;
    this.pan(right * change, up * change);
    this.distance = distance;
  }

  get #rotation() {
    return new DOMMatrix().rotate(this.elevation, 0, 0).rotate(0, -this.azimuth, 0).multiply(this.orientation);
  }

  /** The view matrix: from the shape's frame to the camera's, which looks along -Z. */
  get view() {
    const { x, y, z } = this.target;
    return new DOMMatrix().translate(0, 0, -this.distance).multiply(this.#rotation).translate(-x, -y, -z);
  }

  /** The x and y scales, and the near and far planes. The shape fits the shorter side of the view. */
  projection(width, height) {
    const scale = FOCAL_LENGTH * Math.min(width, height);
    const near = Math.max(this.distance - SCENE_RADIUS, this.distance / 20);
    return [scale / width, scale / height, near, this.distance + SCENE_RADIUS];
  }
}

/** Mouse and touch controls. `listener` has `moved`, `hover` and `click`, and may take a drag as a `stroke`. */
export function attachOrbitControls(canvas, camera, listener) {
  const pointers = new Map();
  let travel = 0;
  let stroke = null;
  const half = () => Math.min(canvas.clientWidth, canvas.clientHeight) / 2;
  const fromCentre = ({ offsetX, offsetY }) => [
    (offsetX - canvas.clientWidth / 2) / half(),
    (canvas.clientHeight / 2 - offsetY) / half(),
  ];
  const distance = (a, b) => Math.hypot(a.clientX - b.clientX, a.clientY - b.clientY);

  canvas.oncontextmenu = (event) => event.preventDefault();
  canvas.onpointerleave = () => listener.hover(null);
  canvas.onpointerdown = (event) => {
    canvas.setPointerCapture(event.pointerId);
    pointers.set(event.pointerId, event);
    travel = pointers.size > 1 ? Infinity : 0;
    stroke ??= event.button === 0 ? listener.stroke(event) : null;
  };
  canvas.onpointermove = (event) => {
    const before = pointers.get(event.pointerId);
    if (!before) return listener.hover(event);
    pointers.set(event.pointerId, event);
    if (stroke) return stroke.extend(before, event);
    if ((travel += distance(before, event)) < DRAG_THRESHOLD) return;
    const [right, down] = [event.clientX - before.clientX, event.clientY - before.clientY];
    const other = [...pointers.values()].find((pointer) => pointer !== event);
    if (other) camera.zoom((distance(before, other) + 1) / (distance(event, other) + 1), ...fromCentre(other));
    else if (event.buttons === 1) camera.orbit(DEGREES_PER_PIXEL * right, DEGREES_PER_PIXEL * down);
    else camera.pan(right / half(), -down / half());
    listener.moved();
  };
  canvas.onpointerup = canvas.onpointercancel = (event) => {
    if (!pointers.delete(event.pointerId)) return;
    if (stroke) stroke.end();
    else if (travel < DRAG_THRESHOLD && event.type === "pointerup") listener.click(event);
    stroke = null;
  };
  canvas.onwheel = (event) => {
    event.preventDefault();
    camera.zoom(Math.exp(Math.max(-0.2, Math.min(0.2, event.deltaY / 400))), ...fromCentre(event));
    listener.moved();
  };
}
