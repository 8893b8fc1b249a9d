// Deferred shading in WebGL 2. The picking pass finds each pixel's cell, light and depth, and takes longer the larger
// the shape is. The shading pass colours the pixels. So a click, which changes only colours, is as quick on any shape.

/** Bit flags for how a cell is drawn. */
export const STRIPED = 1;
export const HIGHLIGHTED = 2;

/** Texels in a row of the tables that hold something for each cell. */
const TABLE_WIDTH = 2048;

const PRELUDE = `#version 300 es
precision highp float;
precision highp int;
uniform highp sampler2D table;
uniform vec4 projection; // the x and y scales, and the near and far planes
uniform float splatRadius;

vec4 entry(int index) {
  return texelFetch(table, ivec2(index % ${TABLE_WIDTH}, index / ${TABLE_WIDTH}), 0);
}
`;

/** The picking pass. Its table has the three rows of each cell's transform, which are zero for a hidden one. */
const PICKING_SHADERS = [
  `${PRELUDE}
layout(location = 0) in vec3 position;
layout(location = 1) in uint cell;
uniform mat4 view;
uniform float height;
out vec3 viewPosition;
flat out vec3 idColour;

void main() {
  int row = 3 * int(cell);
  mat3x4 transform = mat3x4(entry(row), entry(row + 1), entry(row + 2));
  // A tiny offset along the ray for each cell stops z-fighting where parts lie in one plane.
  viewPosition = (view * vec4(vec4(position, 1) * transform, 1)).xyz * (1. + 3e-5 * fract(float(cell) * .618034));
  idColour = vec3((uvec3(cell + 1u) >> uvec3(0, 8, 16)) & 255u) / 255.;
  float near = projection.z, far = projection.w;
  float depth = (viewPosition.z * (far + near) + 2. * far * near) / (near - far);
  gl_Position = vec4(viewPosition.xy * projection.xy, depth, -viewPosition.z);
  if (transform[0] == vec4(0)) gl_Position = vec4(2, 2, 2, 1);
  gl_PointSize = max(2., splatRadius * length(transform[0].xyz) * projection.y * height / -viewPosition.z);
}`,
  `${PRELUDE}
in vec3 viewPosition;
flat in vec3 idColour;
out vec4 texel;

void main() {
  vec3 normal = cross(dFdx(viewPosition), dFdy(viewPosition));
  if (splatRadius > 0.) {
    vec2 offset = (2. * gl_PointCoord - 1.) * vec2(1, -1);
    if (dot(offset, offset) > 1.) discard;
    normal = vec3(.45 * offset, 1);
  }
  normal = normalize(normal);
  texel = vec4(idColour, .54 + .36 * max(0., dot(normal, vec3(.42, .68, .6))) + .17 * normal.z);
}`,
];

/** The shading pass. Its table has, for each cell, a colour, and then four times its group plus its flags. */
const SHADING_SHADERS = [
  `${PRELUDE}
void main() {
  gl_Position = vec4(gl_VertexID == 1 ? 3 : -1, gl_VertexID == 2 ? 3 : -1, 0, 1);
}`,
  `${PRELUDE}
uniform highp sampler2D ids, depths;
uniform float height;
uniform int lineWidth;
out vec4 colour;

int cellOf(vec4 texel) {
  return int(dot(round(255. * texel.rgb), vec3(1, 256, 65536))) - 1;
}

ivec2 clampToView(ivec2 at) {
  return clamp(at, ivec2(0), textureSize(ids, 0) - 1);
}

int tagAt(ivec2 at) {
  int cell = cellOf(texelFetch(ids, clampToView(at), 0));
  return cell < 0 ? -4 : int(entry(cell).a);
}

float depthAt(ivec2 at) {
  return projection.z * projection.w / mix(projection.w, projection.z, texelFetch(depths, clampToView(at), 0).r);
}

void main() {
  ivec2 at = ivec2(gl_FragCoord.xy);
  vec4 texel = texelFetch(ids, at, 0);
  int cell = cellOf(texel);
  colour = vec4(0);
  if (cell < 0) return;

  vec4 style = entry(cell);
  int tag = int(style.a);
  bool isHighlighted = (tag & ${HIGHLIGHTED}) != 0;
  float depth = depthAt(at), size = 2. * depth / (projection.y * height), light = texel.a, outline = 0.;
  for (int side = 0; side < 2; side++) {
    ivec2 step = ivec2(side, 1 - side) * lineWidth * (splatRadius > 0. ? 3 : isHighlighted ? 2 : 1);
    vec2 ahead = depth - vec2(depthAt(at + step), depthAt(at - step));
    if (splatRadius > 0.) {
      // A cloud has no normals. Eye-dome lighting shows its edges and slopes.
      light *= 1. - .14 * dot(clamp(ahead / (3. * splatRadius + 12. * size), 0., 1.), vec2(1));
      if (!isHighlighted) continue;
    }
    outline += float(tagAt(at + step) >> 2 != tag >> 2) + float(tagAt(at - step) >> 2 != tag >> 2);
    // The second difference ignores planes, however steeply they are viewPosition.
    if (!isHighlighted) outline += .5 * float(abs(ahead.x + ahead.y) > 6. * size * float(lineWidth));
  }

  vec3 fill = style.rgb;
  if ((tag & ${STRIPED}) != 0 && (at.x + at.y) / lineWidth % 12 < 4) fill = mix(fill, vec3(.12, .1, .16), .62);
  fill = isHighlighted ? mix(fill * light, vec3(1), .3) * 1.06 : fill * light * 1.04;
  vec3 outlineColour = isHighlighted ? vec3(.05, .06, .1) : .35 * style.rgb;
  colour = vec4(mix(fill, outlineColour, min(outline * (isHighlighted ? 1. : .42), 1.)), 1);
}`,
];

export class Renderer {
  #gl;
  #pickingProgram;
  #shadingProgram;
  #gBuffer;
  #buffers;
  #textures;
  #geometry;

  constructor(canvas) {
    const gl = (this.#gl = canvas.getContext("webgl2", { antialias: false, depth: false }));
    if (!gl) throw new Error("This browser has no WebGL 2, which the page needs to draw the shape.");
    [this.#pickingProgram, this.#shadingProgram] = [PICKING_SHADERS, SHADING_SHADERS].map(this.#compile, this);
    this.#gBuffer = gl.createFramebuffer();
    this.#buffers = [0, 1, 2].map(() => gl.createBuffer());
    // Each texture keeps its texture unit.
    this.#textures = Object.fromEntries(
      ["transforms", "colours", "ids", "depths"].map((name, unit) => {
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

  load(geometry) {
    const gl = this.#gl;
    this.#geometry = geometry;
    const upload = (target, buffer, array) => {
      gl.bindBuffer(target, this.#buffers[buffer]);
      gl.bufferData(target, array, gl.STATIC_DRAW);
    };
    upload(gl.ARRAY_BUFFER, 0, geometry.positions);
    gl.vertexAttribPointer(0, 3, gl.FLOAT, false, 0, 0);
    upload(gl.ARRAY_BUFFER, 1, geometry.cells);
    gl.vertexAttribIPointer(1, 1, gl.UNSIGNED_INT, 0, 0);
    upload(gl.ELEMENT_ARRAY_BUFFER, 2, geometry.triangles);
    [0, 1].forEach((attribute) => gl.enableVertexAttribArray(attribute));
  }

  resize(width, height) {
    const gl = this.#gl;
    Object.assign(gl.canvas, { width, height });
    gl.viewport(0, 0, width, height);
    gl.bindFramebuffer(gl.FRAMEBUFFER, this.#gBuffer);
    for (const [name, attachment, storage, format, type] of [
      ["ids", gl.COLOR_ATTACHMENT0, gl.RGBA8, gl.RGBA, gl.UNSIGNED_BYTE],
      ["depths", gl.DEPTH_ATTACHMENT, gl.DEPTH_COMPONENT24, gl.DEPTH_COMPONENT, gl.UNSIGNED_INT],
    ]) {
      gl.activeTexture(gl.TEXTURE0 + this.#textures[name].unit);
      gl.texImage2D(gl.TEXTURE_2D, 0, storage, width, height, 0, format, type, null);
      gl.framebufferTexture2D(gl.FRAMEBUFFER, attachment, gl.TEXTURE_2D, this.#textures[name].texture, 0);
    }
  }

  /** Draw each pixel's cell ID, light and depth into the G-buffer. */
  pickingPass(transforms, view, projection) {
    const gl = this.#gl;
    const { triangles, cells } = this.#geometry;
    const uniform = this.#use(this.#pickingProgram, "transforms", transforms, projection);
    gl.uniformMatrix4fv(uniform("view"), false, view.toFloat32Array());
    gl.bindFramebuffer(gl.FRAMEBUFFER, this.#gBuffer);
    gl.clear(gl.COLOR_BUFFER_BIT | gl.DEPTH_BUFFER_BIT);
    if (triangles.length) gl.drawElements(gl.TRIANGLES, triangles.length, gl.UNSIGNED_INT, 0);
    else gl.drawArrays(gl.POINTS, 0, cells.length);
  }

  /** Colour and outline the pixels of the G-buffer. */
  shadingPass(colours, projection, lineWidth) {
    const gl = this.#gl;
    const uniform = this.#use(this.#shadingProgram, "colours", colours, projection);
    for (const name of ["ids", "depths"]) gl.uniform1i(uniform(name), this.#textures[name].unit);
    gl.uniform1i(uniform("lineWidth"), lineWidth);
    gl.bindFramebuffer(gl.FRAMEBUFFER, null);
    gl.drawArrays(gl.TRIANGLES, 0, 3);
  }

  /** The cells in a square of pixels, row by row from its lower left corner, with -1 for none. */
  cellsIn(x, y, side) {
    const gl = this.#gl;
    const pixels = new Uint8Array(4 * side * side);
    gl.bindFramebuffer(gl.FRAMEBUFFER, this.#gBuffer);
    gl.readPixels(x, y, side, side, gl.RGBA, gl.UNSIGNED_BYTE, pixels);
    return new Int32Array(pixels.buffer).map((pixel) => (pixel & 0xffffff) - 1);
  }

  /** Use a program, and set the uniforms that both have. Returns a function that finds its other uniforms. */
  #use(program, tableName, table, projection) {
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
    gl.uniform4fv(uniform("projection"), projection);
    gl.uniform1f(uniform("height"), gl.canvas.height);
    gl.uniform1f(uniform("splatRadius"), this.#geometry.splatRadius);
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
