// What a click on the shape does.

const BRUSH_RADIUS = 7; // CSS pixels

export const TOOLS = {
  label: {
    key: "l",
    name: "Label",
    hint: "Click a region to give it the label. Shift-click: its twins and repeats too.",
  },
  brush: { key: "b", name: "Brush", hint: "Drag over the shape to paint the label on, patch by patch." },
  cut: { key: "c", name: "Cut", hint: "Click a region to cut it finer. Alt-click does so with any tool." },
  join: { key: "j", name: "Join", hint: "Click two regions to make them one part." },
  erase: { key: "e", name: "Erase", hint: "Click a region to leave it without a label, whatever is suggested." },
};

export class Toolbox {
  tool = "label";
  /** The cell of a join's first region, and the cells under a stroke so far. */
  held = -1;
  painted = new Set();

  /** `listener` hears of `changed()` and `needsLabel()`. */
  constructor(stage, session, palette, listener) {
    Object.assign(this, { stage, session, palette, listener });
    stage.onClick = (cell, event) => this.#click(cell, event);
    stage.onStroke = (cell, event) =>
      this.tool === "brush" && cell >= 0 && !event.altKey ? this.#stroke(event) : null;
  }

  take(tool) {
    Object.assign(this, { tool, held: -1 });
    this.listener.changed();
  }

  /** Make an edit that gives the chosen label, or ask for one. */
  give(edit) {
    const label = this.palette.chosen;
    return label ? this.session.edit({ ...edit, label }) : this.listener.needsLabel();
  }

  #click(cell, { altKey, shiftKey, button }) {
    if (cell < 0) return this.take(this.tool);
    if (button > 0) {
      const label = this.session.regionAt(cell)?.runnerUp;
      return button === 2 && label && this.session.edit({ do: "label", cell, label, follow: shiftKey });
    }
    switch (altKey ? "cut" : this.tool) {
      case "label":
        return this.give({ do: "label", cell, follow: shiftKey });
      case "erase":
        return this.session.edit({ do: "label", cell, label: null, follow: shiftKey });
      case "cut":
        return this.session.edit({ do: "cut", cell });
      case "join":
        if (this.held >= 0) this.session.edit({ do: "join", cells: [this.held, cell] });
        this.held = this.held < 0 ? cell : -1;
        return this.listener.changed();
    }
  }

  #stroke(start) {
    if (!this.palette.chosen) return void this.listener.needsLabel();
    const cells = (this.painted = new Set());
    const extend = (from, to) => {
      const [right, down] = [to.offsetX - from.offsetX, to.offsetY - from.offsetY];
      const steps = Math.ceil(Math.hypot(right, down) / BRUSH_RADIUS) || 1;
      for (let step = 1; step <= steps; step++) {
        const [x, y] = [from.offsetX + (right * step) / steps, from.offsetY + (down * step) / steps];
        for (const cell of this.stage.cellsNear(x, y, BRUSH_RADIUS)) cells.add(cell);
      }
      this.listener.changed();
    };
    const end = async () => {
      await this.give({ do: "paint", cells: [...cells] });
      cells.clear();
      this.listener.changed();
    };
    extend(start, start);
    return { extend, end };
  }
}
