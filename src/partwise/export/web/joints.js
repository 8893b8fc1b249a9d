// Sliders for joints, and where they put each part.

import { element } from "./dom.js";

export class Joints {
  #values = new Map();

  /** `joints` come parents first. */
  constructor(joints, parts) {
    Object.assign(this, { joints, parts });
  }

  /** `onMove` hears of the part whose slider moved. Lengths are shown with `digits` after the point. */
  sliders(digits, onMove) {
    return this.joints.map((joint) => {
      const { name } = this.parts[joint.part];
      const [min, max] = [Math.min(0, joint.range[0]), Math.max(0, joint.range[1])];
      const input = element("input", { type: "range", ariaLabel: name, min, max, step: "any", value: 0 });
      const text = () => (joint.turns ? `${input.valueAsNumber.toFixed(0)}°` : input.valueAsNumber.toFixed(digits - 1));
      const reading = element("output", {}, text());
      input.oninput = () => {
        this.#values.set(joint, input.valueAsNumber);
        reading.value = text();
        onMove(joint.part);
      };
      return element("div.slider", {}, element("span.name", { title: name }, name), input, reading);
    });
  }

  /** A matrix for each part that has a joint. */
  motions() {
    const motions = [];
    for (const joint of this.joints) {
      const { point, direction } = this.parts[joint.part].axis;
      const value = this.#values.get(joint) ?? 0;
      const parent = motions[joint.parent] ?? new DOMMatrix();
      motions[joint.part] = joint.turns
        ? parent
            .translate(...point)
            .rotateAxisAngle(...direction, value)
            .translate(...point.map((own) => -own))
        : parent.translate(...direction.map((own) => own * value * joint.scale));
    }
    return motions;
  }
}
