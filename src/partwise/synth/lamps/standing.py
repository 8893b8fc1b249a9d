"""Table, floor and desk lamps. What rises from the base is the body, and what branches from the body is an arm."""

from random import Random

import numpy as np

from partwise.synth.labelling import Pieces
from partwise.synth.lamps import heads
from partwise.synth.lamps.fittings import (
    BASE,
    CORD,
    HEAD,
    around,
    inverted,
    placed,
    rod,
    spindle,
    upright_path,
)
from partwise.synth.lamps.reaching import bent_lamp, bracket_lamp, branched_lamp, jointed_lamp
from partwise.synth.lamps.stands import LEG, POLE, Plan, footing
from partwise.synth.pottery import SQUAT_FORMS, VASE_FORMS, facets, silhouette
from partwise.synth.solids import Solid, ball, bar, box, eased, lathe, slab, tube
from partwise.synth.supports import SIDES, Stock, column, plinth


def standing_lamp(random: Random) -> Pieces:
    styles = {
        _pole_lamp: (28, 0.5),
        _solid_lamp: (25, 0.08),
        jointed_lamp: (11, 0.12),
        bent_lamp: (10, 0.4),
        bracket_lamp: (8, 0.5),
        branched_lamp: (6, 0.65),
        _tripod_lamp: (5, 0.65),
        _panel_lamp: (5, 0.2),
        _glowing_lamp: (4, 0.3),
    }
    style = random.choices([*styles], [weight for weight, _ in styles.values()])[0]
    _, floor_odds = styles[style]
    on_floor = random.random() < floor_odds
    head = random.uniform(0.12, 0.28) if on_floor else random.uniform(0.09, 0.2)
    plan = Plan(
        on_floor=on_floor,
        bottom=random.triangular(0.008, 0.07 if on_floor else 0.05, 0.02),
        top=random.uniform(0.9, 1.65) if on_floor else random.uniform(0.17, 0.47),
        stock=random.triangular(0.008, 0.032, 0.012) * (1.7 if on_floor else 1),
        head=head,
        base=head * random.uniform(0.45, 0.85),
    )
    yield from style(plan, random)
    if style is not _tripod_lamp and random.random() < 0.13:
        yield CORD, _cord(plan, random)


def _top_head(plan: Plan, random: Random, *, shade_odds: float = 0.85) -> list[Solid]:
    """Upright on the body: mostly a shade, or else a globe, a sleeve, an uplighter or a mushroom."""
    if random.random() < shade_odds:
        return placed(heads.shade(plan.head, random), (0, plan.top, 0))
    kind = random.choice(["globe", "sleeve", "uplighter", "mushroom"])
    if kind == "globe":
        solids = heads.globe(0.7 * plan.head, random)
    elif kind == "sleeve":
        solids = heads.diffuser(0.55 * plan.head, plan.head * random.uniform(1.2, 3), random)
    elif kind == "uplighter":
        solids = inverted(heads.reflector(0.85 * plan.head, random, tallness=(0.4, 1.2)))
    else:
        dome = eased([(0.95, 0), (1, 0.1), (0.8, 0.8), (0.05, 1)]) * (1, random.uniform(0.5, 1)) * plan.head
        solids = [lathe(dome, facets(random))]
    return placed(solids, (0, plan.top, 0))


def _pole_lamp(plan: Plan, random: Random) -> Pieces:
    yield from footing(plan, random, legs_odds=0.12)
    low, radius = 0.9 * plan.bottom, plan.stock / 2
    kind = random.choices(["plain", "column", "spindle", "collared", "twin"], [4, 3, 3, 2, 1])[0]
    solids = [rod(radius, low, plan.top)]
    if kind == "column":
        solids = column(low, plan.top, 1.4 * plan.stock, random)
    elif kind == "spindle":
        solids = spindle(1.2 * radius, low, plan.top, random)
    elif kind == "collared":
        levels = np.linspace(low + plan.stock, plan.top - plan.stock, random.randint(2, 4))
        solids += [
            random.choice([ball((0, y, 0), 2.2 * radius), rod(1.6 * radius, y - plan.stock, y + plan.stock)])
            for y in levels
        ]
    elif kind == "twin":
        bow = upright_path(
            [(0, low), (random.uniform(0.5, 1.2) * plan.base, random.uniform(0.3, 0.7) * plan.top), (0, plan.top)]
        )
        count = random.randint(2, 4)
        solids = [tube(bow, 0.7 * plan.stock).turned("y", 90 + 360 * place / count) for place in range(count)]
    yield POLE, solids
    yield HEAD, _top_head(plan, random, shade_odds=0.7)


def _solid_lamp(plan: Plan, random: Random) -> Pieces:
    """A vase, a block or a stack of balls, with a short neck up to the shade."""
    has_base = random.random() < (0.9 if plan.on_floor else 0.55)
    low, high = 0.9 * plan.bottom * has_base, plan.top * random.choice([1, random.uniform(0.82, 0.95)])
    radius, height = plan.head * random.uniform(0.28, 0.65), high - low
    kind = random.choices(["vase", "stack", "spindle"], [7, 1.5, 0 if plan.on_floor else 1.5])[0]
    if kind == "vase":
        forms = VASE_FORMS | {name: SQUAT_FORMS[name] for name in ("globe", "jar")}
        profile = silhouette(random.choice([*forms.values()]), radius, height, random)
        if not has_base:  # it must stand by itself
            profile[:, 0] *= min(max(1, 0.3 * plan.head / profile[0, 0]), 0.85 * plan.head / radius)
        if random.random() < 0.5:
            profile[-1, 0] = min(profile[-1, 0], 0.3 * radius)
        body = [lathe(profile + np.array([0, low]), facets(random)).scaled((1, 1, random.choice([1, 1, 1, 0.6])))]
    elif kind == "stack":
        count, shrink = random.randint(2, 5), random.uniform(0.75, 1)
        step = height / count
        bead = ball((0, 0.9, 0), 1, 16).scaled((min(radius, step), 0.57 * step, min(radius, step)))
        body = [
            bead.scaled((shrink**place, 1, shrink**place)).moved((0, low + place * step, 0)) for place in range(count)
        ]
    else:
        body = spindle(0.5 * radius, low, high, random)
    if has_base or kind != "vase":
        yield BASE, plinth(radius * random.uniform(0.9, 1.4), low + 0.01, random)
    if high < plan.top:
        body.append(rod(plan.stock / 2, high - 0.03 * height, plan.top))
    yield "lamp_body/lamp_body_solid", body
    yield HEAD, _top_head(plan, random, shade_odds=0.92)


def _tripod_lamp(plan: Plan, random: Random) -> Pieces:
    hub = plan.top * random.uniform(0.6, 0.95)
    spread, stock = (
        hub * random.uniform(0.2, 0.35 if plan.on_floor else 0.6),
        Stock.draw(random, random.choice(["round", "square"])),
    )
    leg = stock.leg((0, hub, 0.6 * plan.stock), (0, 0, spread), 1.2 * plan.stock)
    yield from around([(LEG, [leg])], random.choice([3, 3, 3, 4]))
    yield POLE, [rod(1.4 * plan.stock, hub - plan.stock, hub + plan.stock / 2), rod(plan.stock / 2, hub, plan.top)]
    if random.random() < 0.8:
        yield HEAD, _top_head(plan, random)
    else:
        can = heads.reflector(0.6 * plan.head, random, tallness=(1.4, 2))
        yield HEAD, placed(can, (0, plan.top + 0.3 * plan.head, -0.6 * plan.head), 90)


def _panel_lamp(plan: Plan, random: Random) -> Pieces:
    """A board, a pair of them, or two that cross, in place of a pole."""
    half, thickness, low = plan.base * random.uniform(0.5, 0.95), plan.stock / 2, 0.9 * plan.bottom
    yield BASE, box((-1.15 * half, 0, -0.8 * plan.base), (1.15 * half, plan.bottom, 0.8 * plan.base))
    widths = half * np.array(random.choice([(1, 1), (1, 0.35), (0.5, 1), (1, 0.4, 0.9), (0.5, 1, 0.3)]))
    edge = np.column_stack([widths, np.linspace(low, plan.top, len(widths))])
    panel = slab(np.vstack([edge, edge[::-1] * (-1, 1)]), "z", -thickness, thickness)
    kind = random.choice(["single", "single", "crossed", "pair"])
    panels = [panel, panel.turned("y", 90)] if kind == "crossed" else [panel]
    if kind == "pair":
        gap = 0.5 * plan.base
        panels = [panel.moved((0, 0, side * gap)) for side in SIDES]
        panels.append(bar((0, plan.top, -gap), (0, plan.top, gap), (widths[-1], thickness)))
    yield "lamp_body/lamp_body_vertical_panel", panels
    yield HEAD, _top_head(plan, random)


def _glowing_lamp(plan: Plan, random: Random) -> Pieces:
    """All head: a column or a ball of light, straight on its base."""
    yield BASE, rod(plan.base * random.uniform(0.7, 1.1), 0, 1.5 * plan.bottom, facets(random))
    tall = plan.on_floor or random.random() < 0.65
    head = heads.diffuser(0.8 * plan.base, plan.top, random) if tall else heads.globe(plan.head, random)
    yield HEAD, placed(head, (0, 1.5 * plan.bottom, 0))


def _cord(plan: Plan, random: Random) -> list[Solid]:
    """It trails off behind, and may end in a plug."""
    thickness, length = random.uniform(0.004, 0.008), plan.base * random.uniform(2, 4.5)
    bends = [(random.gauss(0, 0.25 * length), thickness, -share * length) for share in (0.55, 0.75, 1)]
    path = eased([(0, thickness, 0), (0, thickness, -0.4 * length), *bends])
    plug = bar(path[-1] + (0, 0.004, 0.005), path[-1] + (0, 0.004, -0.03), (0.025, 0.016))
    return [tube(path, thickness), plug][: random.randint(1, 2)]
