// The WebGL objects behind a stage.

import { PAINT, SURVEY, TABLE_WIDTH } from "./shaders.js";

export class Renderer {
  #gl;
  #survey;
  #paint;
  #frame;
  #buffers;
  #textures;
  #drawing;

  constructor(canvas) {
    const gl = (this.#gl = canvas.getContext("webgl2", { antialias: false, depth: false }));
    if (!gl) throw new Error("This browser has no WebGL 2, which the page needs to draw the shape.");
    [this.#survey, this.#paint] = [SURVEY, PAINT].map((sources) => this.#compile(sources));
    this.#frame = gl.createFramebuffer();
    this.#buffers = [0, 1, 2].map(() => gl.createBuffer());
    // Each texture keeps a unit of its own.
    this.#textures = Object.fromEntries(
      ["placements", "colours", "survey", "depths"].map((name, unit) => {
        const texture = gl.createTexture();
        gl.activeTexture(gl.TEXTURE0 + unit);
        gl.bindTexture(gl.TEXTURE_2D, texture);
        gl.texParameteri(gl.TEXTURE_2D, gl.TEXTURE_MIN_FILTER, gl.NEAREST);
        gl.texParameteri(gl.TEXTURE_2D, gl.TEXTURE_MAG_FILTER, gl.NEAREST);
        return [name, { texture, unit }];
      }),
    );
    gl.disable(gl.DITHER);
    gl.enable(gl.DEPTH_TEST);
  }

  load(drawing) {
    const gl = this.#gl;
    this.#drawing = drawing;
    const upload = (target, buffer, array) => {
      gl.bindBuffer(target, this.#buffers[buffer]);
      gl.bufferData(target, array, gl.STATIC_DRAW);
    };
    upload(gl.ARRAY_BUFFER, 0, drawing.positions);
    gl.vertexAttribPointer(0, 3, gl.FLOAT, false, 0, 0);
    upload(gl.ARRAY_BUFFER, 1, drawing.cells);
    gl.vertexAttribIPointer(1, 1, gl.UNSIGNED_INT, 0, 0);
    upload(gl.ELEMENT_ARRAY_BUFFER, 2, drawing.triangles);
    [0, 1].forEach((attribute) => gl.enableVertexAttribArray(attribute));
  }

  resize(width, height) {
    const gl = this.#gl;
    Object.assign(gl.canvas, { width, height });
    gl.viewport(0, 0, width, height);
    gl.bindFramebuffer(gl.FRAMEBUFFER, this.#frame);
    for (const [name, attachment, storage, format, type] of [
      ["survey", gl.COLOR_ATTACHMENT0, gl.RGBA8, gl.RGBA, gl.UNSIGNED_BYTE],
      ["depths", gl.DEPTH_ATTACHMENT, gl.DEPTH_COMPONENT24, gl.DEPTH_COMPONENT, gl.UNSIGNED_INT],
    ]) {
      gl.activeTexture(gl.TEXTURE0 + this.#textures[name].unit);
      gl.texImage2D(gl.TEXTURE_2D, 0, storage, width, height, 0, format, type, null);
      gl.framebufferTexture2D(gl.FRAMEBUFFER, attachment, gl.TEXTURE_2D, this.#textures[name].texture, 0);
    }
  }

  /** The first pass. */
  survey(placements, view, lens) {
    const gl = this.#gl;
    const { triangles, cells } = this.#drawing;
    const uniform = this.#use(this.#survey, "placements", placements, lens);
    gl.uniformMatrix4fv(uniform("view"), false, view.toFloat32Array());
    gl.bindFramebuffer(gl.FRAMEBUFFER, this.#frame);
    gl.clear(gl.COLOR_BUFFER_BIT | gl.DEPTH_BUFFER_BIT);
    if (triangles.length) gl.drawElements(gl.TRIANGLES, triangles.length, gl.UNSIGNED_INT, 0);
    else gl.drawArrays(gl.POINTS, 0, cells.length);
  }

  /** The second pass. Lines are `pixel` wide. */
  paint(colours, lens, pixel) {
    const gl = this.#gl;
    const uniform = this.#use(this.#paint, "colours", colours, lens);
    for (const name of ["survey", "depths"]) gl.uniform1i(uniform(name), this.#textures[name].unit);
    gl.uniform1i(uniform("pixel"), pixel);
    gl.bindFramebuffer(gl.FRAMEBUFFER, null);
    gl.drawArrays(gl.TRIANGLES, 0, 3);
  }

  /** The cells in a square of pixels, row by row from its lower left corner, with -1 for none. */
  cellsIn(x, y, side) {
    const gl = this.#gl;
    const pixels = new Uint8Array(4 * side * side);
    gl.bindFramebuffer(gl.FRAMEBUFFER, this.#frame);
    gl.readPixels(x, y, side, side, gl.RGBA, gl.UNSIGNED_BYTE, pixels);
    return new Int32Array(pixels.buffer).map((pixel) => (pixel & 0xffffff) - 1);
  }

  #use(program, tableName, table, lens) {
    const gl = this.#gl;
    const { unit } = this.#textures[tableName];
    const rows = Math.ceil(table.length / 4 / TABLE_WIDTH);
    const padded = new Float32Array(4 * rows * TABLE_WIDTH);
    padded.set(table);
    gl.activeTexture(gl.TEXTURE0 + unit);
    gl.texImage2D(gl.TEXTURE_2D, 0, gl.RGBA32F, TABLE_WIDTH, rows, 0, gl.RGBA, gl.FLOAT, padded);
    gl.useProgram(program);
    const uniform = (name) => gl.getUniformLocation(program, name);
    gl.uniform1i(uniform("table"), unit);
    gl.uniform4fv(uniform("lens"), lens);
    gl.uniform1f(uniform("height"), gl.canvas.height);
    gl.uniform1f(uniform("dotRadius"), this.#drawing.dotRadius);
    return uniform;
  }

  #compile(sources) {
    const gl = this.#gl;
    const program = gl.createProgram();
    [gl.VERTEX_SHADER, gl.FRAGMENT_SHADER].forEach((kind, index) => {
      const shader = gl.createShader(kind);
      gl.shaderSource(shader, sources[index]);
      gl.compileShader(shader);
      gl.attachShader(program, shader);
    });
    gl.linkProgram(program);
    if (gl.getProgramParameter(program, gl.LINK_STATUS)) return program;
    const logs = gl.getAttachedShaders(program).map((shader) => gl.getShaderInfoLog(shader));
    throw new Error(`This browser cannot draw the shape: ${gl.getProgramInfoLog(program)} ${logs.join(" ")}`);
  }
}
