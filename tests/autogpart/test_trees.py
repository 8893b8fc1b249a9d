import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation

from partwise import PartwiseError
from partwise.autogpart.data import (
    NEIGHBOURHOOD_RADIUS,
    NEIGHBOURHOOD_SIZE,
    CloudBatch,
    NetworkTask,
    PartNeighbourhoods,
)
from partwise.autogpart.search import TreeDistribution
from partwise.autogpart.trees import (
    GROUPING_OPERATORS,
    MATRIX,
    OPERATORS,
    VECTOR,
    SupervisionTarget,
    ValueType,
    parse_tree,
)

ROTATION = Rotation.from_rotvec([0.3, -0.8, 0.5]).as_matrix()
CENTRE = np.array([0.2, -0.1, 0.3])


def value(text, positions, normals):
    result = parse_tree(text).evaluate(torch.tensor(positions)[None], torch.tensor(normals)[None])[0].numpy()
    return result.reshape(3, 3) if len(result) == 9 else result


def sample_trees(count, seed=0):
    rng, distribution = np.random.default_rng(seed), TreeDistribution()
    return [distribution.sample(rng).tree for _ in range(count)]


def nodes(tree):
    return [tree, *(node for child in tree.children for node in nodes(child))]


def around_the_axis():
    """For half a circle about ROTATION's last row: (16, 3) radial directions, and (16, 1) heights."""
    angle, height = np.random.default_rng(0).uniform(0.2, [np.pi, 0.6], (16, 2)).T
    return np.column_stack([np.cos(angle), np.sin(angle)]) @ ROTATION[:2], height[:, None]


def random_neighbourhoods(seed=0):
    return PartNeighbourhoods(
        None, None, *torch.randn(2, 500, 16, 3, generator=torch.Generator().manual_seed(seed)) / 3
    )


def test_a_planes_normal():
    points = CENTRE + np.random.default_rng(0).normal(size=(16, 2)) @ ROTATION[:2]
    assert abs(value("svd(centre(P))", points, 0 * points)[2] @ ROTATION[2]) == pytest.approx(1)


def test_a_cylinders_axis():
    radial, height = around_the_axis()
    points = CENTRE + 0.3 * radial + height * ROTATION[2]
    assert abs(value("svd(centre(N))", points, radial)[2] @ ROTATION[2]) == pytest.approx(1)


@pytest.mark.parametrize("thickness", [1, 0], ids=["solid", "flat"])
def test_a_rigid_parts_rotation(thickness):
    points = CENTRE + np.random.default_rng(0).normal(size=(16, 3)) * [1, 1, thickness]
    flow = points @ ROTATION.T + [0.4, 0, -0.2] - points
    assert value("orth(sum(cartesian(P + N, centre(P))))", points, flow) == pytest.approx(ROTATION)


def test_a_cones_apex():
    radial, height = around_the_axis()
    points, normals = CENTRE + height * (0.6 * radial + 0.8 * ROTATION[2]), 0.8 * radial - 0.6 * ROTATION[2]
    assert value("sum(matvec(cartesian(inverse(N), N), P))", points, normals) == pytest.approx(CENTRE)
    assert value("sum(cartesian(inverse(N), P * N))", points, normals).sum(axis=1) == pytest.approx(CENTRE)


def test_a_spheres_centre():
    normals = Rotation.random(16, random_state=0).apply([0, 0, 1])
    points = CENTRE + 0.4 * normals
    exact = "sum(matvec(cartesian(inverse(double(centre(P))), P), P))"
    assert value(exact, points, 0 * normals) == pytest.approx(CENTRE)
    skew = value("sum(cartesian(cross(P, N), inverse(N)))", points, normals)
    assert skew[[2, 0, 1], [1, 2, 0]] == pytest.approx(CENTRE)


def test_a_matrix_multiplies_a_column_on_its_right_and_a_row_on_its_left():
    points, normals = np.random.default_rng(0).normal(size=(2, 16, 3))
    matrix = points.T @ normals
    assert value("sum(matvec(sum(cartesian(P, N)), P))", points, normals) == pytest.approx(matrix @ points.sum(0))
    assert value("sum(matvec(P, sum(cartesian(P, N))))", points, normals) == pytest.approx(points.sum(0) @ matrix)
    assert value("inverse(sum(cartesian(P, N)))", points, normals) == pytest.approx(np.linalg.inv(matrix))


@pytest.mark.parametrize("name", OPERATORS)
def test_every_signature_gives_the_shape_that_it_names(name):
    shapes = dict(zip(ValueType, [(5, 16, 3), (5, 16, 3, 3), (5, 1, 3), (5, 1, 3, 3)], strict=True))
    for given, result in OPERATORS[name].signatures.items():
        assert OPERATORS[name].compute(*(torch.rand(shapes[kind]).double() for kind in given)).shape == shapes[result]


def test_draws_use_every_operand_and_operator_in_at_most_three_levels():
    trees = sample_trees(1500)
    used = {node for tree in trees for node in nodes(tree)}
    assert used >= set(TreeDistribution.operands) and len(TreeDistribution.operands) == 7
    assert {node.name for node in used} == {"P", "N", *OPERATORS} - {"identity"}
    assert {sum(node.name in GROUPING_OPERATORS for node in nodes(tree)) for tree in trees} == {1, 2}
    assert {tree.type for tree in trees} == {VECTOR, MATRIX}


def test_a_tree_parses_from_what_it_prints():
    for tree in sample_trees(500):
        assert parse_tree(str(tree)) == tree


@pytest.mark.parametrize(
    ("typed", "printed"),
    [
        (" SVD( center(n) )\r\n", "svd(centre(N))"),
        ("identity(max(-P))", "max(negate(P))"),
        ("mean(subtract(P, add(N, P*N)))", "mean(P - (N + (P * N)))"),
    ],
)
def test_other_spellings(typed, printed):
    assert str(parse_tree(typed)) == printed


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("svd(centre(N)", "check its brackets"),
        ("", "is not an expression"),
        ("mean(P)\0", "is not an expression"),
        ("mean(Q)", "there is no `q`"),
        ("centre(N)", "gives a vector for each neighbour; group them"),
        ("svd(cartesian(P, N))", "`svd` cannot take a matrix for each neighbour"),
        ("centre(mean(P))", "`centre` cannot take one vector"),
        ("mean(P, N)", "`mean` cannot take"),
        ("mean", "`mean` cannot take nothing"),
        ("mean(2 * P)", "`2` is not allowed"),
        ("__import__('os').getcwd()", "is not allowed"),
        (f"sum({'-' * 390}P)", "nested more than 40 deep"),
        ("-" * 5000 + "P", "at most 400 characters"),
    ],
)
def test_a_bad_tree_is_refused_with_the_cause(text, message):
    with pytest.raises(PartwiseError, match=message):
        parse_tree(text)


def test_every_tree_is_finite_on_degenerate_parts_and_evaluates_in_batches_as_alone():
    line, plane = (
        torch.randn(16, 1) * torch.tensor([1.0, 2, 3]),
        torch.randn(16, 2) @ torch.tensor(ROTATION[:2]).float(),
    )
    parts = [torch.zeros(16, 3), torch.ones(16, 3), 1e-20 * plane, 1e-8 * line, line, plane, torch.randn(16, 3)]
    positions, normals = torch.stack(parts * len(parts)), torch.stack(parts).repeat_interleave(len(parts), dim=0)
    for tree in sample_trees(300, seed=1):
        values = tree.evaluate(positions, normals)
        assert values.isfinite().all(), tree
        assert torch.allclose(values[-1:], tree.evaluate(positions[-1:], normals[-1:]), atol=1e-6), tree


def test_no_value_depends_on_the_order_of_the_neighbours():
    _, _, positions, normals = random_neighbourhoods()
    positions, normals, order = positions[:20].clone(), normals[:20].clone(), torch.randperm(16)
    positions[:10, :, 2], normals[:10] = 0.2, torch.tensor([0.0, 0.0, 1.0])  # Flat, where directions tie.
    for tree in sample_trees(300, seed=2):
        values = tree.evaluate(positions, normals)
        assert torch.allclose(values, tree.evaluate(positions[:, order], normals[:, order]), 1e-4, 1e-4), tree


def test_singular_vectors_have_fixed_signs():
    _, _, positions, normals = random_neighbourhoods()
    axes = parse_tree("svd(P)").evaluate(positions, normals)
    assert torch.allclose(axes, parse_tree("svd(-P)").evaluate(positions, normals))
    assert (axes.view(-1, 3).amax(dim=1) == axes.view(-1, 3).abs().amax(dim=1)).all()


@pytest.mark.parametrize("text", ["mean(P)", "inverse(mean(square(square(P))))", "sum(cartesian(P, N))"])
def test_targets_are_normalised(text):
    target = SupervisionTarget.fit(parse_tree(text), random_neighbourhoods())
    values = target.values(random_neighbourhoods(seed=1))
    assert not target.is_constant and values.abs().max() <= 4
    assert values.mean(dim=0).abs().max() < 0.25 and (values.std(dim=0) - 1).abs().max() < 0.3


@pytest.mark.parametrize(
    "text",
    [
        "mean(centre(P))",
        "orth(sum(centre(N)))",
        "inverse(mean(centre(P)))",
        "svd(cross(P, double(P)))",
        "sum(cartesian(inverse(P), P))",
    ],
)
def test_constant_trees_are_known(text):
    assert SupervisionTarget.fit(parse_tree(text), random_neighbourhoods()).is_constant


def test_a_neighbourhood_is_of_one_part_and_within_the_radius():
    generator = torch.Generator().manual_seed(0)
    points, part = torch.rand(2, 400, 3, generator=generator), torch.randint(-1, 4, (2, 400), generator=generator)
    part[:, :40] = torch.arange(4, 44)  # Parts of one point each.
    clouds = CloudBatch(points, part[..., None, None].expand(2, 400, 1, 3).float(), points, part)
    anchors, known, positions, tagged = NetworkTask().sample_neighbourhoods(clouds, 200, generator)
    anchor_part, anchor_point = (
        part.gather(1, anchors).flatten(),
        points[torch.arange(2)[:, None], anchors].flatten(0, 1),
    )
    assert positions.shape == (400, NEIGHBOURHOOD_SIZE, 3) and known.equal(anchor_part >= 0)
    assert (tagged == anchor_part[:, None, None]).all()
    assert (
        0.95 * NEIGHBOURHOOD_RADIUS
        < (positions - anchor_point[:, None]).norm(dim=2).max()
        < NEIGHBOURHOOD_RADIUS + 1e-4
    )
