"""Fitted surfaces as a STEP file (ISO 10303, AP214): one trimmed face for each, bounded by its extent."""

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
_MIN_MAP_OFFSET = 1e5  # From the origin. In millimetres that is 100 m, beyond any scanner of parts.
_MIN_SCAN_RMS = 2e-4  # As a fraction of the longest side. The surfaces of a mesh from CAD fit far better.
_EPSILON = 1e-9


def check_step(shape: Shape, parts: Parts) -> str | None:
    """Refuse a file with no face, and an unknown unit that can hardly be millimetres. Returns a note on any other."""
    surfaces = [part.primitive for part in parts.parts if part.primitive and part.primitive.is_bounded]
    if not surfaces:
        raise PartwiseError(
            f"{shape.name} has no fitted plane, cylinder, cone, sphere or torus, so STEP would hold no face; "
            "try another --tolerance, or leave out --to step"
        )
    if shape.metres_per_unit:
        return None
    size, no_unit = float(oriented_box_extents(shape).max()), f"{shape.name} declares no unit"
    is_scan = shape.is_cloud or np.median([surface.rms or 0 for surface in surfaces]) > _MIN_SCAN_RMS * size
    if size < (_MIN_SCAN_SIZE_MM if is_scan else _MIN_CAD_SIZE_MM):
        units = ", ".join(METRES_PER_UNIT)
        raise PartwiseError(f"{no_unit}, and would be only {size:.3g} mm long in STEP; give --units ({units})")
    if is_scan and np.abs(np.median(shape.vertices[shape.is_finite], axis=0)).max() > _MIN_MAP_OFFSET:
        raise PartwiseError(f"{no_unit}, and is in map coordinates; give --units (m or ft)")
    return f"STEP: {no_unit}, and is taken to be {size:.4g} mm long; --units changes that"


def encode_step(shape: Shape, parts: Parts) -> bytes:
    """The surfaces in millimetres. A shape that declares no unit is taken to be in them already."""
    file, scale, title = _EntityWriter(), 1000 * (shape.metres_per_unit or 0.001), _format_string(shape.name)
    models = [
        _TrimmedFace(part.primitive, scale, file).surface_model(_format_string(parts.name_of(index)))
        for index, part in enumerate(parts.parts)
        if part.primitive and part.primitive.is_bounded
    ]
    items = ",".join([file.placement(np.zeros(3), np.eye(3)[2], np.eye(3)[0]), *models])
    surfaces = file.add(f"MANIFOLD_SURFACE_SHAPE_REPRESENTATION({title},({items}),{file.unit_context()})")
    file.add(f"SHAPE_DEFINITION_REPRESENTATION({file.product(title)},{surfaces})")
    header = [
        "FILE_DESCRIPTION(('Surfaces fitted by partwise'),'2;1');",
        f"FILE_NAME({title},'',(''),(''),'{CHECKSUM_PLACEHOLDER}','partwise','');",
        "FILE_SCHEMA(('AUTOMOTIVE_DESIGN'));",
    ]
    lines = ["ISO-10303-21;", "HEADER;", *header, "ENDSEC;", "DATA;", *file.lines, "ENDSEC;", "END-ISO-10303-21;", ""]
    return embed_checksum("\n".join(lines).encode())


class _EntityWriter:
    """The data section. Each method adds an entity, after those that it refers to, and returns its reference."""

    def __init__(self) -> None:
        self.lines: list[str] = []

    def add(self, text: str) -> str:
        self.lines.append(f"#{len(self.lines) + 1}={text};")
        return f"#{len(self.lines)}"

    def point(self, position: Floats) -> str:
        return self.add(f"CARTESIAN_POINT('',({_format_reals(*position)}))")

    def direction(self, vector: Floats) -> str:
        return self.add(f"DIRECTION('',({_format_reals(*vector / np.linalg.norm(vector))}))")

    def placement(self, origin: Floats, axis: Floats, across: Floats) -> str:
        return self.add(f"AXIS2_PLACEMENT_3D('',{self.point(origin)},{self.direction(axis)},{self.direction(across)})")

    def line(self, start: Floats, end: Floats) -> str:
        vector = self.add(f"VECTOR('',{self.direction(end - start)},1.)")
        return self.add(f"LINE('',{self.point(start)},{vector})")

    def circle(self, centre: Floats, axis: Floats, start: Floats) -> str:
        radius = float(np.linalg.norm(start - centre))
        return self.add(f"CIRCLE('',{self.placement(centre, axis, start - centre)},{_format_reals(radius)})")

    def unit_context(self) -> str:
        length = self.add("(LENGTH_UNIT()NAMED_UNIT(*)SI_UNIT(.MILLI.,.METRE.))")
        angle = self.add("(NAMED_UNIT(*)PLANE_ANGLE_UNIT()SI_UNIT($,.RADIAN.))")
        solid_angle = self.add("(NAMED_UNIT(*)SI_UNIT($,.STERADIAN.)SOLID_ANGLE_UNIT())")
        error = self.add(f"UNCERTAINTY_MEASURE_WITH_UNIT(LENGTH_MEASURE(1.E-07),{length},'distance_accuracy_value','')")
        return self.add(
            f"(GEOMETRIC_REPRESENTATION_CONTEXT(3)GLOBAL_UNCERTAINTY_ASSIGNED_CONTEXT(({error}))"
            f"GLOBAL_UNIT_ASSIGNED_CONTEXT(({length},{angle},{solid_angle}))REPRESENTATION_CONTEXT('',''))"
        )

    def product(self, title: str) -> str:
        application = self.add("APPLICATION_CONTEXT('automotive design')")
        self.add(f"APPLICATION_PROTOCOL_DEFINITION('international standard','automotive_design',2000,{application})")
        context = self.add(f"PRODUCT_CONTEXT('',{application},'mechanical')")
        product = self.add(f"PRODUCT({title},{title},'',({context}))")
        version = self.add(f"PRODUCT_DEFINITION_FORMATION('','',{product})")
        stage = self.add(f"PRODUCT_DEFINITION_CONTEXT('part definition',{application},'design')")
        definition = self.add(f"PRODUCT_DEFINITION('design','',{version},{stage})")
        return self.add(f"PRODUCT_DEFINITION_SHAPE('','',{definition})")


class _TrimmedFace:
    """A primitive trimmed to its rectangle of u and v, in millimetres."""

    def __init__(self, primitive: Primitive, scale: float, file: _EntityWriter) -> None:
        self.type, self.file, self.is_hole = primitive.type, file, primitive.side == HOLE
        self.origin, self.half_angle = scale * np.array(primitive.point), primitive.half_angle or 0.0
        self.axis, self.across = np.array(primitive.axis), np.array(primitive.across)
        self.radius, self.minor_radius = scale * (primitive.radius or 0.0), scale * (primitive.minor_radius or 0.0)
        scales = [[scale if self.type == "plane" else 1], [1 if self.type in ("sphere", "torus") else scale]]
        self.u, self.v = (np.array(primitive.extent) * scales).tolist()

    def surface_model(self, name: str) -> str:
        sense = ".F." if self.is_hole else ".T."
        bound = self.file.add(f"FACE_OUTER_BOUND('',{self._edge_loop()},{sense})")
        face = self.file.add(f"ADVANCED_FACE({name},({bound}),{self.file.add(self._surface())},{sense})")
        shell = self.file.add(f"OPEN_SHELL({name},({face}))")
        return self.file.add(f"SHELL_BASED_SURFACE_MODEL({name},({shell}))")

    def _surface(self) -> str:
        if self.type == "cone":
            radius, height = self._profile(self.v[1])
            frame = self.file.placement(self.origin + height * self.axis, self.axis, self.across)
            return f"CONICAL_SURFACE('',{frame},{_format_reals(radius, self.half_angle)})"
        frame = self.file.placement(self.origin, self.axis, self.across)
        if self.type == "torus":
            torus = f"TOROIDAL_SURFACE('',{frame},{_format_reals(self.radius, self.minor_radius)}"
            return f"DEGENERATE_{torus},.T.)" if self.radius < self.minor_radius else f"{torus})"
        if self.type == "plane":
            return f"PLANE('',{frame})"
        entity = "SPHERICAL_SURFACE" if self.type == "sphere" else "CYLINDRICAL_SURFACE"
        return f"{entity}('',{frame},{_format_reals(self.radius)})"

    def _edge_loop(self) -> str:
        """The boundary, anticlockwise in u and v. A closed surface uses one seam both ways, and a pole has no edge."""
        file, (u0, u1), (v0, v1) = self.file, self.u, self.v
        u1 = u0 if self.type != "plane" and u1 - u0 > math.tau - _EPSILON else u1
        v1 = v0 if self.type == "torus" and v1 - v0 > math.tau - _EPSILON else v1

        @cache
        def vertex(u: float, v: float) -> str:
            if self._is_pole(v) and u != u0:
                return vertex(u0, v)
            return file.add(f"VERTEX_POINT('',{file.point(self._at(u, v))})")

        @cache
        def along_u(v: float) -> str:
            if self.type == "plane":
                curve = file.line(self._at(u0, v), self._at(u1, v))
            else:
                curve = file.circle(self.origin + self._profile(v)[1] * self.axis, self.axis, self._at(u0, v))
            return file.add(f"EDGE_CURVE('',{vertex(u0, v)},{vertex(u1, v)},{curve},.T.)")

        @cache
        def along_v(u: float) -> str:
            if self.type in ("sphere", "torus"):
                centre = self.origin + self._radial(u) * self.radius * (self.type == "torus")
                curve = file.circle(centre, np.cross(self._radial(u), self.axis), self._at(u, v0))
            else:
                curve = file.line(self._at(u, v0), self._at(u, v1))
            return file.add(f"EDGE_CURVE('',{vertex(u, v0)},{vertex(u, v1)},{curve},.T.)")

        bottom, top = (None if self._is_pole(v) else along_u(v) for v in (v0, v1))
        sides = (bottom, "T"), (along_v(u1), "T"), (top, "F"), (along_v(u0), "F")
        edges = [file.add(f"ORIENTED_EDGE('',*,*,{edge},.{sense}.)") for edge, sense in sides if edge]
        return file.add(f"EDGE_LOOP('',({','.join(edges)}))")

    def _at(self, u: float, v: float) -> Floats:
        if self.type == "plane":
            return self.origin + u * self.across + v * np.cross(self.axis, self.across)
        radius, height = self._profile(v)
        return self.origin + radius * self._radial(u) + height * self.axis

    def _radial(self, u: float) -> Floats:
        return self.across * math.cos(u) + np.cross(self.axis, self.across) * math.sin(u)

    def _profile(self, v: float) -> tuple[float, float]:
        """The radius and the height of a surface of revolution."""
        if self.type in ("cylinder", "cone"):
            return self.radius + v * math.tan(self.half_angle), v
        ring, tube = (0.0, self.radius) if self.type == "sphere" else (self.radius, self.minor_radius)
        return ring + tube * math.cos(v), tube * math.sin(v)

    def _is_pole(self, v: float) -> bool:
        return self.type != "plane" and self._profile(v)[0] < _EPSILON * (self.radius + abs(self.v[1]))


def _format_reals(*numbers: float) -> str:
    return ",".join(f"{number:.15E}" for number in numbers)


def _format_string(text: str) -> str:
    """Quote text. All but plain ASCII is escaped in hexadecimal, so that no name can end the string or the line."""
    escaped = (c if " " <= c <= "~" and c not in "'\\" else f"\\X4\\{ord(c):08X}\\X0\\" for c in text)
    return f"'{''.join(escaped)}'"
