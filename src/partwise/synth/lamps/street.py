"""Street lamps: lanterns and globes on ornate posts, and cobra heads on plain masts."""

from random import Random

import numpy as np

from partwise.synth.labelling import Pieces
from partwise.synth.lamps import heads
from partwise.synth.lamps.fittings import (
    ARM,
    HEAD,
    Fitting,
    arm_path,
    around,
    inverted,
    placed,
    rod,
    scroll,
    spindle,
    upright_path,
)
from partwise.synth.pottery import facets
from partwise.synth.solids import Solid, ball, eased, lathe, tube

_PEDESTALS = (
    [(1, 0), (1, 1)],
    [(1, 0), (1, 0.8), (0.5, 1)],
    [(1.3, 0), (1.3, 0.1), (0.9, 0.15), (0.8, 0.8), (1, 0.85), (0.5, 1)],
    [(1.4, 0), (1.4, 0.15), (1, 0.15), (1, 0.35), (0.7, 0.4), (0.5, 1)],
    eased([(1.5, 0), (1.4, 0.1), (0.6, 0.3), (0.5, 1)], 1),
)


def street_lamp(random: Random) -> Pieces:
    modern = random.random() < 0.42
    height = random.uniform(4, 9) if modern else random.uniform(2.2, 4.5)
    radius, sides = height * random.triangular(0.007, 0.02 if modern else 0.03, 0.012), facets(random)
    low, top_radius = 0.0, radius * random.choice([1, random.uniform(0.45, 0.8)])
    if random.random() < 0.8:
        low = height * random.choice([random.uniform(0.008, 0.04), random.uniform(0.06, 0.25)])
        size = radius * random.uniform(1.6, 2.6) * (1.4 if low < 0.05 * height else 1)
        yield "street_lamp_base", lathe(np.multiply(random.choice(_PEDESTALS), (size, 1.02 * low)), sides)
    post = [lathe([(radius, low), (top_radius, height)], sides)]
    if not modern and random.random() < 0.6:
        for share in random.sample([0.1, 0.3, 0.6, 0.85, 0.97], random.randint(1, 3)):
            y, own = low + share * (height - low), radius + share * (top_radius - radius)
            post.append(lathe(np.array([(1, -1.2), (1.55, -0.3), (1.55, 0.3), (1, 1.2)]) * own + (0, y), sides))
    yield from (_mast_top if modern else _ornate_top)(post, height, top_radius, random)


def _spread(unit: list[Fitting], count: int) -> Pieces:
    """A pair of arms lies along X, so that it is seen from the front."""
    return around(unit, count, 90 * (count == 2))


def _mast_top(post: list[Solid], height: float, radius: float, random: Random) -> Pieces:
    yield "lamp_post", post
    reach, rise = height * random.uniform(0.06, 0.32), random.uniform(0, 0.3)
    if random.random() < 0.5:
        climb = reach * random.uniform(0.3, 0.9)
        path = upright_path([(0, -0.02), (0, 0.7 * climb), (0.5 * reach, climb), (reach, climb + rise * reach / 2)])
    else:
        path = upright_path([(0, -2 * radius), (reach, rise * reach - 2 * radius)], 0)
    path[:, 1] += height
    arm = [tube(path, radius * random.uniform(1, 1.8))]
    if random.random() < 0.25:
        arm.append(tube([(0, height - 0.45 * reach, 0), 0.7 * path[-1] + 0.3 * path[-2]], 0.7 * radius))
    length = height * random.uniform(0.08, 0.17)
    if random.random() < 0.85:
        width = max(length * random.uniform(0.3, 0.65), 3.5 * radius)
        head = placed(heads.flat_head(length, width, random), path[-1], np.degrees(rise))
    else:
        head = placed(heads.reflector(0.45 * length, random, tallness=(0.5, 1.2)), path[-1])
    yield from _spread([(ARM, arm), (HEAD, head)], random.choices([1, 2, 3, 4], [12, 6, 1, 1])[0])


def _ornate_head(size: float, random: Random, *, rising: bool) -> list[Solid]:
    kind = random.choices(["lantern", "globe", "reflector"], [5, 3, 1 if rising else 3])[0]
    if kind == "lantern":
        return heads.lantern(0.8 * size, random, hanging=not rising)
    if kind == "globe":
        return heads.globe(size, random) if rising else inverted(heads.globe(size, random))
    solids = heads.reflector(1.2 * size, random)
    if rising:
        top = -solids[0].vertices[:, 1].min()
        return [*inverted(solids), rod(1.35 * size, top, 1.06 * top, 16)]
    return solids


def _ornate_top(post: list[Solid], height: float, radius: float, random: Random) -> Pieces:
    count, rising = random.choices([0, 1, 2, 3, 4], [7, 4, 5, 1, 2])[0], random.random() < 0.5
    size = max(height * random.uniform(0.04, 0.075), 2.2 * radius)
    head = _ornate_head(size, random, rising=rising or not count)
    crowned = not count or (rising and count > 1 and random.random() < 0.5)
    if crowned:
        yield HEAD, placed(head, (0, height, 0))
    else:
        post += random.choice(
            [[ball((0, height, 0), 1.6 * radius)], spindle(0.6 * radius, height, height + size, random)]
        )
    yield "lamp_post", post
    if not count:
        return
    reach = size * random.uniform(2.2, 4)
    path = arm_path(reach, random, rising=rising)
    path[:, 1] += height - reach * random.uniform(0.5 if crowned else 0.1, 0.8 if rising else 0.3)
    arm = [tube(path, radius * random.uniform(0.7, 1.3))]
    if random.random() < 0.4:
        arm.append(scroll(path[len(path) // 3] - (0, 0.22 * reach, 0), 0.22 * reach, 0.5 * radius))
    yield from _spread([(ARM, arm), (HEAD, placed(head, path[-1]))], count)
