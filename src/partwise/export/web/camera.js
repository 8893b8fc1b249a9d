// An eye that circles a shape of radius 1.

const FOCAL_LENGTH = 4; // in half heights of the view
const HOME = { azimuth: -34, elevation: 20, distance: 4.7 };

export class Camera {
  /** How far the shape may reach from the origin, when it is exploded or its joints move. */
  static REACH = 6;

  constructor() {
    this.upright = new DOMMatrix();
    this.reset();
  }

  reset() {
    Object.assign(this, HOME, { target: new DOMPoint() });
  }

  /** Take the next axis for up, for files that do not say which it is. */
  tip() {
    this.upright = new DOMMatrix().rotateAxisAngle(1, 1, 1, -120).multiply(this.upright);
    this.reset();
  }

  orbit(right, down) {
    this.azimuth -= right;
    this.elevation = Math.max(-90, Math.min(90, this.elevation + down));
  }

  /** By half heights of the view. */
  pan(right, up) {
    const scale = this.distance / FOCAL_LENGTH;
    const step = this.#turn.inverse().transformPoint({ x: -right * scale, y: -up * scale });
    this.target = new DOMMatrix().translate(step.x, step.y, step.z).transformPoint(this.target);
  }

  /** The point at (right, up) from the middle of the view stays where it is. */
  zoom(factor, right, up) {
    const distance = Math.max(0.05, Math.min(30, this.distance * factor));
    const moved = distance / this.distance - 1;
    this.pan(right * moved, up * moved);
    this.distance = distance;
  }

  get #turn() {
    return new DOMMatrix().rotate(this.elevation, 0, 0).rotate(0, -this.azimuth, 0).multiply(this.upright);
  }

  /** From the shape's frame to the eye's, which looks along -Z. */
  get view() {
    const { x, y, z } = this.target;
    return new DOMMatrix().translate(0, 0, -this.distance).multiply(this.#turn).translate(-x, -y, -z);
  }

  /** The scales of x and y, and the nearest and farthest depths. The shape fits the shorter side of the view. */
  lens(width, height) {
    const scale = FOCAL_LENGTH * Math.min(width, height);
    const near = Math.max(this.distance - Camera.REACH, this.distance / 20);
    return [scale / width, scale / height, near, this.distance + Camera.REACH];
  }
}

/** Let mouse and fingers move the camera. `listener` hears of `moved`, `hover` and `click`, and may take a `stroke`. */
export function steer(canvas, camera, listener) {
  const pointers = new Map();
  let travel = 0;
  let stroke = null;
  const half = () => Math.min(canvas.clientWidth, canvas.clientHeight) / 2;
  const fromMiddle = ({ offsetX, offsetY }) => [
    (offsetX - canvas.clientWidth / 2) / half(),
    (canvas.clientHeight / 2 - offsetY) / half(),
  ];
  const apart = (a, b) => Math.hypot(a.clientX - b.clientX, a.clientY - b.clientY);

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
    if ((travel += apart(before, event)) < 5) return;
    const [right, down] = [event.clientX - before.clientX, event.clientY - before.clientY];
    const other = [...pointers.values()].find((pointer) => pointer !== event);
    if (other) camera.zoom((apart(before, other) + 1) / (apart(event, other) + 1), ...fromMiddle(other));
    else if (event.buttons === 1) camera.orbit(0.4 * right, 0.4 * down);
    else camera.pan(right / half(), -down / half());
    listener.moved();
  };
  canvas.onpointerup = canvas.onpointercancel = (event) => {
    if (!pointers.delete(event.pointerId)) return;
    if (stroke) stroke.end();
    else if (travel < 5 && event.type === "pointerup") listener.click(event);
    stroke = null;
  };
  canvas.onwheel = (event) => {
    event.preventDefault();
    camera.zoom(Math.exp(Math.max(-0.2, Math.min(0.2, event.deltaY / 400))), ...fromMiddle(event));
    listener.moved();
  };
}
