// The shape is drawn in two passes. The first finds each pixel's cell, light and depth, and is as slow as the shape is
// large. The second colours the pixels. So a click, which changes only colours, is as quick on any shape.

/** Texels in a row of the tables that hold something for each cell. */
export const TABLE_WIDTH = 2048;

const PRELUDE = `#version 300 es
precision highp float;
precision highp int;
uniform highp sampler2D table;
uniform vec4 lens;
uniform float dotRadius;

vec4 entry(int index) {
  return texelFetch(table, ivec2(index % ${TABLE_WIDTH}, index / ${TABLE_WIDTH}), 0);
}
`;

/** Its table has three rows of a transform for each cell. They are zero for a hidden one. */
export const SURVEY = [
  `${PRELUDE}
layout(location = 0) in vec3 position;
layout(location = 1) in uint cell;
uniform mat4 view;
uniform float height;
out vec3 seen;
flat out vec3 code;

void main() {
  int row = 3 * int(cell);
  mat3x4 placement = mat3x4(entry(row), entry(row + 1), entry(row + 2));
  // Parts often share a plane. A tiny step along the ray for each lets one win, where rounding would speckle.
  seen = (view * vec4(vec4(position, 1) * placement, 1)).xyz * (1. + 3e-5 * fract(float(cell) * .618034));
  code = vec3((uvec3(cell + 1u) >> uvec3(0, 8, 16)) & 255u) / 255.;
  float depth = (seen.z * (lens.w + lens.z) + 2. * lens.w * lens.z) / (lens.z - lens.w);
  gl_Position = placement[0] == vec4(0) ? vec4(2, 2, 2, 1) : vec4(seen.xy * lens.xy, depth, -seen.z);
  gl_PointSize = max(2., dotRadius * length(placement[0].xyz) * lens.y * height / -seen.z);
}`,
  `${PRELUDE}
in vec3 seen;
flat in vec3 code;
out vec4 found;

void main() {
  vec3 normal = cross(dFdx(seen), dFdy(seen));
  if (dotRadius > 0.) {
    vec2 offset = (2. * gl_PointCoord - 1.) * vec2(1, -1);
    if (dot(offset, offset) > 1.) discard;
    normal = vec3(.45 * offset, 1);
  }
  normal = normalize(normal);
  found = vec4(code, .54 + .36 * max(0., dot(normal, vec3(.42, .68, .6))) + .17 * normal.z);
}`,
];

/** How a cell is marked, beside its colour. They add up. */
export const STRIPED = 1;
export const LIT = 2;

/** Its table has, for each cell, a colour, and then four times its group plus its marks. */
export const PAINT = [
  `${PRELUDE}
void main() {
  gl_Position = vec4(gl_VertexID == 1 ? 3 : -1, gl_VertexID == 2 ? 3 : -1, 0, 1);
}`,
  `${PRELUDE}
uniform highp sampler2D survey, depths;
uniform float height;
uniform int pixel;
out vec4 colour;

int cellOf(vec4 found) {
  return int(dot(round(255. * found.rgb), vec3(1, 256, 65536))) - 1;
}

ivec2 inside(ivec2 at) {
  return clamp(at, ivec2(0), textureSize(survey, 0) - 1);
}

int tagAt(ivec2 at) {
  int cell = cellOf(texelFetch(survey, inside(at), 0));
  return cell < 0 ? -4 : int(entry(cell).a);
}

float depthAt(ivec2 at) {
  return lens.z * lens.w / mix(lens.w, lens.z, texelFetch(depths, inside(at), 0).r);
}

void main() {
  ivec2 at = ivec2(gl_FragCoord.xy);
  vec4 found = texelFetch(survey, at, 0);
  int cell = cellOf(found);
  colour = vec4(0);
  if (cell < 0) return;

  vec4 paint = entry(cell);
  int tag = int(paint.a);
  bool isLit = (tag & ${LIT}) != 0;
  float depth = depthAt(at), size = 2. * depth / (lens.y * height), light = found.a, ink = 0.;
  for (int side = 0; side < 2; side++) {
    ivec2 step = ivec2(side, 1 - side) * pixel * (dotRadius > 0. ? 3 : isLit ? 2 : 1);
    vec2 ahead = depth - vec2(depthAt(at + step), depthAt(at - step));
    if (dotRadius > 0.) {
      // A cloud has no normals to light. Darkening what lies behind its neighbours shows edges and slopes.
      light *= 1. - .14 * dot(clamp(ahead / (3. * dotRadius + 12. * size), 0., 1.), vec2(1));
      if (!isLit) continue;
    }
    ink += float(tagAt(at + step) >> 2 != tag >> 2) + float(tagAt(at - step) >> 2 != tag >> 2);
    // The second difference ignores planes, however steeply they are seen.
    if (!isLit) ink += .5 * float(abs(ahead.x + ahead.y) > 6. * size * float(pixel));
  }

  vec3 fill = paint.rgb;
  if ((tag & ${STRIPED}) != 0 && (at.x + at.y) / pixel % 12 < 4) fill = mix(fill, vec3(.12, .1, .16), .62);
  fill = isLit ? mix(fill * light, vec3(1), .3) * 1.06 : fill * light * 1.04;
  colour = vec4(mix(fill, isLit ? vec3(.05, .06, .1) : .35 * paint.rgb, min(ink * (isLit ? 1. : .42), 1.)), 1);
}`,
];
