"""Fitted surfaces as a STEP file (AP214): one face for each, bounded by its extent."""

import math
from functools import cache

import numpy as np

from partwise.errors import PartwiseError
from partwise.export.frames import oriented_box_extents
from partwise.io.writing import CHECKSUM_PLACEHOLDER, embed_checksum
from partwise.parts import HOLE, Parts, Primitive
from partwise.physics import METRES_PER_UNIT
from partwise.shape import Floats, Shape

_MIN_SCAN_SIZE_MM, _MIN_CAD_SIZE_MM = 25.0, 0.4
"""Longest sides, under which a unit is unlikely to be the millimetre: a room in metres, and the smallest SMD part."""
_MIN_MAP_OFFSET = 1e5
"""From the origin. In millimetres that is 100 m, beyond any scanner of parts."""
_MIN_SCAN_RMS = 2e-4
"""As a fraction of the longest side. The surfaces of a mesh from CAD fit far better."""


class _EntityWriter:
    def __init__(self) -> None:
        self.lines: list[str] = []

    def add(self, text: str) -> str:
        self.lines.append(f"#{len(self.lines) + 1}={text};")
        return f"#{len(self.lines)}"

    def point(self, place: Floats) -> str:
        return self.add(f"CARTESIAN_POINT('',({_format_reals(*place)}))")

    def direction(self, vector: Floats) -> str:
        return self.add(f"DIRECTION('',({_format_reals(*vector / np.linalg.norm(vector))}))")

    def frame(self, origin: Floats, axis: Floats, across: Floats) -> str:
        return self.add(f"AXIS2_PLACEMENT_3D('',{self.point(origin)},{self.direction(axis)},{self.direction(across)})")

    def line(self, start: Floats, end: Floats) -> str:
        vector = self.add(f"VECTOR('',{self.direction(end - start)},1.)")
        return self.add(f"LINE('',{self.point(start)},{vector})")

    def circle(self, centre: Floats, axis: Floats, start: Floats) -> str:
        radius = float(np.linalg.norm(start - centre))
        return self.add(f"CIRCLE('',{self.frame(centre, axis, start - centre)},{_format_reals(radius)})")


class _TrimmedFace:
    """A primitive's rectangle of u and v, in millimetres."""

    def __init__(self, primitive: Primitive, scale: float, file: _EntityWriter) -> None:
        self.type, self.file, self.is_hole = primitive.type, file, primitive.side == HOLE
        self.origin, self.axis, self.across = (np.array(v) for v in (primitive.point, primitive.axis, primitive.across))
        self.origin, self.slope = scale * self.origin, primitive.half_angle or 0.0
        self.radius, self.minor_radius = scale * (primitive.radius or 0.0), scale * (primitive.minor_radius or 0.0)
        scales = [[scale if self.type == "plane" else 1], [1 if self.type in ("sphere", "torus") else scale]]
        self.u, self.v = (np.array(primitive.extent) * scales).tolist()

    def _outward(self, u: float) -> Floats:
        return self.across * math.cos(u) + np.cross(self.axis, self.across) * math.sin(u)

    def _profile(self, v: float) -> tuple[float, float]:
        """The distance from the axis, and the height."""
        if self.type in ("cylinder", "cone"):
            return self.radius + v * math.tan(self.slope), v
        ring, tube = (0.0, self.radius) if self.type == "sphere" else (self.radius, self.minor_radius)
        return ring + tube * math.cos(v), tube * math.sin(v)

    def at(self, u: float, v: float) -> Floats:
        if self.type == "plane":
            return self.origin + u * self.across + v * np.cross(self.axis, self.across)
        reach, height = self._profile(v)
        return self.origin + reach * self._outward(u) + height * self.axis

    def _is_pole(self, v: float) -> bool:
        return self.type != "plane" and self._profile(v)[0] < 1e-9 * (self.radius + abs(self.v[1]))

    def surface(self) -> str:
        if self.type == "cone":
            reach, height = self._profile(self.v[1])
            frame = self.file.frame(self.origin + height * self.axis, self.axis, self.across)
            return self.file.add(f"CONICAL_SURFACE('',{frame},{_format_reals(reach, self.slope)})")
        frame, radii = (
            self.file.frame(self.origin, self.axis, self.across),
            _format_reals(self.radius, self.minor_radius),
        )
        if self.type == "torus" and self.radius < self.minor_radius:
            return self.file.add(f"DEGENERATE_TOROIDAL_SURFACE('',{frame},{radii},.T.)")
        texts = {
            "plane": f"PLANE('',{frame})",
            "cylinder": f"CYLINDRICAL_SURFACE('',{frame},{_format_reals(self.radius)})",
            "sphere": f"SPHERICAL_SURFACE('',{frame},{_format_reals(self.radius)})",
            "torus": f"TOROIDAL_SURFACE('',{frame},{radii})",
        }
        return self.file.add(texts[self.type])

    def loop(self) -> str:
        """Anticlockwise in u and v. Where it goes right round, one seam is used both ways. A pole has no edge."""
        file, (u0, u1), (v0, v1) = self.file, self.u, self.v
        u1 = u0 if self.type != "plane" and u1 - u0 > math.tau - 1e-9 else u1
        v1 = v0 if self.type == "torus" and v1 - v0 > math.tau - 1e-9 else v1

        @cache
        def vertex(u: float, v: float) -> str:
            if self._is_pole(v) and u != u0:
                return vertex(u0, v)
            return file.add(f"VERTEX_POINT('',{file.point(self.at(u, v))})")

        @cache
        def along_u(v: float) -> str:
            if self.type == "plane":
                curve = file.line(self.at(u0, v), self.at(u1, v))
            else:
                curve = file.circle(self.origin + self._profile(v)[1] * self.axis, self.axis, self.at(u0, v))
            return file.add(f"EDGE_CURVE('',{vertex(u0, v)},{vertex(u1, v)},{curve},.T.)")

        @cache
        def along_v(u: float) -> str:
            if self.type in ("sphere", "torus"):
                centre = self.origin + self._outward(u) * self.radius * (self.type == "torus")
                curve = file.circle(centre, np.cross(self._outward(u), self.axis), self.at(u, v0))
            else:
                curve = file.line(self.at(u, v0), self.at(u, v1))
            return file.add(f"EDGE_CURVE('',{vertex(u, v0)},{vertex(u, v1)},{curve},.T.)")

        bottom, top = (None if self._is_pole(v) else along_u(v) for v in (v0, v1))
        sides = (bottom, "T"), (along_v(u1), "T"), (top, "F"), (along_v(u0), "F")
        edges = [file.add(f"ORIENTED_EDGE('',*,*,{edge},.{sense}.)") for edge, sense in sides if edge]
        return file.add(f"EDGE_LOOP('',({','.join(edges)}))")

    def shell(self, name: str) -> str:
        sense = ".F." if self.is_hole else ".T."
        bound = self.file.add(f"FACE_OUTER_BOUND('',{self.loop()},{sense})")
        face = self.file.add(f"ADVANCED_FACE({name},({bound}),{self.surface()},{sense})")
        return self.file.add(f"OPEN_SHELL({name},({face}))")


def check_step(shape: Shape, parts: Parts) -> str | None:
    """Refuse a file with no face, and an unknown unit that can hardly be millimetres. Returns a line on any other."""
    surfaces = [part.primitive for part in parts.parts if part.primitive and part.primitive.is_bounded]
    if not surfaces:
        raise PartwiseError(
            f"{shape.name} has no fitted plane, cylinder, cone, sphere or torus, so STEP would hold no face; "
            "try another --tolerance, or leave out --to step"
        )
    if shape.metres_per_unit:
        return None
    size = float(oriented_box_extents(shape).max())
    is_scan = shape.is_cloud or np.median([surface.rms or 0 for surface in surfaces]) > _MIN_SCAN_RMS * size
    if size < (_MIN_SCAN_SIZE_MM if is_scan else _MIN_CAD_SIZE_MM):
        raise PartwiseError(
            f"{shape.name} declares no unit, and would be only {size:.3g} mm long in STEP; "
            f"give --units ({', '.join(METRES_PER_UNIT)})"
        )
    if is_scan and np.abs(np.median(shape.vertices[shape.is_finite], axis=0)).max() > _MIN_MAP_OFFSET:
        raise PartwiseError(f"{shape.name} declares no unit, and is in map coordinates; give --units (m or ft)")
    return f"STEP: {shape.name} declares no unit, and is taken to be {size:.4g} mm long; --units changes that"


def encode_step(shape: Shape, parts: Parts) -> bytes:
    """In millimetres. A shape that declares no unit is taken to be in them already."""
    file, scale, title = _EntityWriter(), 1000 * (shape.metres_per_unit or 0.001), _format_string(shape.name)
    models = []
    for index, part in enumerate(parts.parts):
        if (own := part.primitive) and own.is_bounded:
            name = _format_string(parts.name_of(index))
            models.append(file.add(f"SHELL_BASED_SURFACE_MODEL({name},({_TrimmedFace(own, scale, file).shell(name)}))"))
    items = ",".join([file.frame(np.zeros(3), np.eye(3)[2], np.eye(3)[0]), *models])
    surfaces = file.add(f"MANIFOLD_SURFACE_SHAPE_REPRESENTATION({title},({items}),{_write_unit_context(file)})")
    file.add(f"SHAPE_DEFINITION_REPRESENTATION({_write_product(file, title)},{surfaces})")
    header = [
        "FILE_DESCRIPTION(('Surfaces fitted by partwise'),'2;1');",
        f"FILE_NAME({title},'',(''),(''),'{CHECKSUM_PLACEHOLDER}','partwise','');",
        "FILE_SCHEMA(('AUTOMOTIVE_DESIGN'));",
    ]
    lines = ["ISO-10303-21;", "HEADER;", *header, "ENDSEC;", "DATA;", *file.lines, "ENDSEC;", "END-ISO-10303-21;", ""]
    return embed_checksum("\n".join(lines).encode())


def _write_unit_context(file: _EntityWriter) -> str:
    length = file.add("(LENGTH_UNIT()NAMED_UNIT(*)SI_UNIT(.MILLI.,.METRE.))")
    angle = file.add("(NAMED_UNIT(*)PLANE_ANGLE_UNIT()SI_UNIT($,.RADIAN.))")
    solid_angle = file.add("(NAMED_UNIT(*)SI_UNIT($,.STERADIAN.)SOLID_ANGLE_UNIT())")
    accuracy = file.add(f"UNCERTAINTY_MEASURE_WITH_UNIT(LENGTH_MEASURE(1.E-07),{length},'distance_accuracy_value','')")
    return file.add(
        f"(GEOMETRIC_REPRESENTATION_CONTEXT(3)GLOBAL_UNCERTAINTY_ASSIGNED_CONTEXT(({accuracy}))"
        f"GLOBAL_UNIT_ASSIGNED_CONTEXT(({length},{angle},{solid_angle}))REPRESENTATION_CONTEXT('',''))"
    )


def _write_product(file: _EntityWriter, title: str) -> str:
    application = file.add("APPLICATION_CONTEXT('automotive design')")
    file.add(f"APPLICATION_PROTOCOL_DEFINITION('international standard','automotive_design',2000,{application})")
    context = file.add(f"PRODUCT_CONTEXT('',{application},'mechanical')")
    product = file.add(f"PRODUCT({title},{title},'',({context}))")
    version = file.add(f"PRODUCT_DEFINITION_FORMATION('','',{product})")
    stage = file.add(f"PRODUCT_DEFINITION_CONTEXT('part definition',{application},'design')")
    definition = file.add(f"PRODUCT_DEFINITION('design','',{version},{stage})")
    return file.add(f"PRODUCT_DEFINITION_SHAPE('','',{definition})")


def _format_reals(*numbers: float) -> str:
    return ",".join(f"{number:.15E}" for number in numbers)


def _format_string(text: str) -> str:
    """Anything but plain ASCII is spelt in hexadecimal, so that no name can end the string or the line."""
    spelt = (c if " " <= c <= "~" and c not in "'\\" else f"\\X4\\{ord(c):08X}\\X0\\" for c in text)
    return f"'{''.join(spelt)}'"
