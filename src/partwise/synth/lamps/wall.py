"""Wall lamps. The wall is at Z = 0, and the plate on it is the base."""

from random import Random

import numpy as np

from partwise.synth.labelling import Pieces
from partwise.synth.lamps import heads
from partwise.synth.lamps.fittings import ARM, BASE, HEAD, Fitting, arm_path, around, placed, rod, scroll, spindle
from partwise.synth.pottery import Form, facets, shell
from partwise.synth.solids import Solid, ball, box, eased, lathe, shaft, tube
from partwise.synth.supports import plinth


def wall_lamp(random: Random) -> Pieces:
    return random.choices([_sconce, _branched_sconce, _spot, _vanity_bar, _wall_washer], [9, 3, 3, 1.5, 3])[0](random)


def _plate(depth: float, random: Random) -> Solid:
    """Round, oval, square or oblong."""
    radius, tallness = random.uniform(0.035, 0.07), random.choice([1, 1, random.uniform(1.3, 2.8)])
    plate = plinth(radius, depth, random) if random.random() < 0.6 else rod(radius, 0, depth, 4)
    return plate.turned("x", 90).scaled((1, tallness, 1))


def _unit(reach: float, random: Random) -> list[Fitting]:
    """An arm from the origin, and the head at its end."""
    rising, stock = random.random() < 0.55, reach * random.uniform(0.045, 0.13)
    path, radius = arm_path(reach, random, rising=rising), reach * random.uniform(0.35, 0.7)
    arm = [tube(path, stock, rounding=random.choice([0.1, 1, 1]))]
    if random.random() < 0.15:
        arm.append(scroll(path[len(path) // 3] - (0, 0.2 * reach, 0), 0.2 * reach, 0.6 * stock))
    if random.random() < 0.22:
        head = heads.lantern(0.7 * radius, random, hanging=not rising)
    elif rising and random.random() < 0.3:
        head = heads.shade(1.15 * radius, random)
    else:
        head = heads.small_head(radius, random, rising=rising)
    return [(ARM, arm), (HEAD, placed(head, path[-1]))]


def _stem(depth: float, out: float, random: Random) -> list[Solid]:
    """A boss, or a turned upright on a stub, which the arms spring from `out` from the wall."""
    stub = shaft((0, 0, depth / 2), (0, 0, out), (0.025, 0.025))
    if random.random() < 0.4:
        return [stub, ball((0, 0, out), random.uniform(0.02, 0.032))]
    upright = spindle(random.uniform(0.007, 0.012), -random.uniform(0.06, 0.2), random.uniform(0.03, 0.12), random)
    return [stub, *placed(upright, (0, 0, out))]


def _sconce(random: Random) -> Pieces:
    depth = random.uniform(0.01, 0.035)
    yield BASE, _plate(depth, random)
    out = depth / 2
    if random.random() < 0.2:
        out = depth + random.uniform(0.02, 0.04)
        yield "lamp_body", _stem(depth, out, random)
    yield from ((label, placed(solids, (0, 0, out))) for label, solids in _unit(random.uniform(0.1, 0.28), random))


def _branched_sconce(random: Random) -> Pieces:
    depth, out, splay = random.uniform(0.01, 0.03), random.uniform(0.045, 0.08), random.uniform(45, 70)
    yield BASE, _plate(depth, random)
    yield "lamp_body", _stem(depth, out, random)
    unit = _unit(random.uniform(0.12, 0.22), random)
    for angle in np.linspace(-splay, splay, random.choice([2, 2, 3])):
        yield from ((label, placed(solids, (0, 0, out))) for label, solids in around(unit, 1, angle))


def _spot(random: Random) -> Pieces:
    """A can or a reflector on a straight or a jointed arm."""
    depth, reach, stock = random.uniform(0.012, 0.03), random.uniform(0.07, 0.3), random.uniform(0.009, 0.018)
    yield BASE, _plate(depth, random)
    elbow = np.array([0, random.choice([0, random.uniform(-0.3, 0.5)]) * reach, reach / 2])
    tip = np.array([0, 0, reach])
    arm = [tube([np.array([0, 0, depth / 2]), elbow], stock), tube([elbow, tip], stock), ball(tip, stock, 8)]
    yield ARM, [*arm, ball(elbow, stock, 8)] if elbow[1] else arm
    yield (
        HEAD,
        placed(heads.reflector(random.uniform(0.035, 0.08), random, tallness=(1.2, 3)), tip, random.uniform(5, 70)),
    )


def _vanity_bar(random: Random) -> Pieces:
    """A row of heads on a long plate, or on a rail in front of a small one."""
    count, reach, depth = random.randint(2, 4), random.uniform(0.08, 0.14), random.uniform(0.015, 0.03)
    places = (np.arange(count) - (count - 1) / 2) * reach * random.uniform(1.6, 2.4)
    end = places[-1] + 0.04
    if random.random() < 0.5:
        yield BASE, _plate(depth, random)
        yield "lamp_body", shaft((-end, 0, depth), (end, 0, depth), (0.022, 0.022))
    else:
        yield BASE, box((-end, -0.04, 0), (end, 0.04, 1.1 * depth))
    unit = _unit(reach, random)
    for x in places:
        yield from ((label, placed(solids, (x, 0, depth))) for label, solids in unit)


def _wall_washer(random: Random) -> Pieces:
    """A half bowl, a sleeve or a bulkhead, straight on its plate."""
    radius, depth = random.uniform(0.06, 0.16), random.uniform(0.01, 0.025)
    if random.random() < 0.3:
        oval = (1, random.choice([1, 1.5, 0.6]), 1)
        dome = lathe(eased([(0.9, 0), (0.85, 0.4), (0.5, 0.65), (0.03, 0.7)]) * radius + (0, depth), 20)
        yield BASE, rod(radius, 0, 1.1 * depth, 20).turned("x", 90).scaled(oval)
        yield HEAD, dome.turned("x", 90).scaled(oval)
        return
    height = random.uniform(0.1, 0.3)
    form: Form = random.choice(
        [[(0.15, -0.5), (0.85, -0.3), (1, 0.5)], [(1, -0.5), (1, 0), (1, 0.5)], [(0.4, -0.5), (0.7, 0), (1, 0.5)]]
    )
    cover = shell(eased(form) * (radius, height), 0.004, facets(random))
    # The half that would be inside the wall is pressed almost flat against it.
    cover.vertices[:, 2] *= np.where(cover.vertices[:, 2] < 0, 0.05, 1)
    yield BASE, box((-0.4 * radius, -0.3 * height, 0), (0.4 * radius, 0.3 * height, depth))
    lamp = placed(heads.bulb(0.3 * radius, random), (0, 0, 0.05 * radius))
    yield HEAD, placed([cover, *lamp], (0, 0, depth))
