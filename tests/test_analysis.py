import numpy as np
import pytest
import torch
from shapes import block, scene_of, sphere, yard
from sklearn.cross_decomposition import CCA
from sklearn.metrics import adjusted_rand_score
from sklearn.mixture import GaussianMixture

import st_core as st
from st_core.ablation import interval, table
from st_core.analysis import pictures
from st_core.analysis.metrics import filled_voxels
from st_core.analysis.probe import cca, fit_mixture, settle, whiten
from st_core.measuring import objects_iou
from st_core.settings import Probing


def planted(tokens=2048):
    """Shuffled tokens of two objects, mostly one to a volume, under a stronger factor that both volumes share."""
    generator = torch.Generator().manual_seed(0)
    objects = (torch.rand(2 * tokens, generator=generator) < 0.1) ^ (torch.arange(2 * tokens) >= tokens)
    latent = torch.randn(2 * tokens, 64, generator=generator)
    latent[:, 0] += 8 * torch.randn(2 * tokens, generator=generator).sign()
    latent[:, 1] += 5 * objects
    return latent @ torch.linalg.qr(torch.randn(64, 64, generator=generator))[0], objects


def test_raw_clustering_fails_where_debiased_clustering_succeeds():
    latent, objects = planted()
    raw, debiased = st.regroup(latent, Probing(debias=False)), st.regroup(latent)
    assert adjusted_rand_score(objects, raw.labels) < 0.05
    assert adjusted_rand_score(objects, debiased.labels) > 0.9
    assert debiased.removed == 1
    assert debiased.chance < debiased.tau < 1
    assert "Shared directions removed: 1" in debiased.report()


def test_pairing_by_index_finds_only_chance():
    assert st.regroup(planted()[0], Probing(pairing="index")).removed == 0


def test_whitening():
    white = whiten(planted()[0].double())
    torch.testing.assert_close(white.T.cov(correction=0), torch.eye(64).double(), atol=1e-3, rtol=0)


def test_cca_matches_scikit_learn():
    rng = np.random.default_rng(0)
    a = rng.normal(size=(500, 5))
    b = (a * [3, 1, 0.5, 0, 0] + rng.normal(size=(500, 5))) @ np.linalg.qr(rng.normal(size=(5, 5)))[0]
    theirs_a, theirs_b = CCA(3, max_iter=5000, tol=1e-12).fit_transform(a, b)
    correlations, left, right = cca(torch.tensor(a), torch.tensor(b))
    for j in range(3):
        assert correlations[j] == pytest.approx(np.corrcoef(theirs_a[:, j], theirs_b[:, j])[0, 1], abs=1e-3)
        assert abs(np.corrcoef(a @ left[:, j].numpy(), theirs_a[:, j])[0, 1]) > 0.999
        assert abs(np.corrcoef(b @ right[:, j].numpy(), theirs_b[:, j])[0, 1]) > 0.999


def test_the_mixture_matches_scikit_learn():
    rng = np.random.default_rng(0)
    points = np.vstack([rng.normal(size=(300, 3)) * [2, 0.5, 1], rng.normal(size=(200, 3)) + 3])
    theirs = GaussianMixture(2, tol=1e-8, reg_covar=1e-4, means_init=[[0, 0, 0], [3, 3, 3]], random_state=0).fit(points)
    posterior, likelihood = fit_mixture(torch.tensor(points), torch.eye(2).double()[(points[:, 0] > 1).astype(int)])
    assert likelihood == pytest.approx(theirs.score(points), abs=1e-3)
    np.testing.assert_allclose(posterior, theirs.predict_proba(points), atol=0.03)


def test_unsure_tokens_go_to_the_nearest_sure_centroid():
    posterior = torch.tensor([[1.0, 0], [0, 1], [0.6, 0.4]])
    assert settle(torch.tensor([[0.0], [10], [9]]), posterior, 0.9).tolist() == [0, 1, 1]


def test_voxels_are_those_whose_centres_are_inside():
    (ball,) = scene_of(ball=sphere((0.1, -0.2, 0.3), 0.6, subdivisions=5)).parts
    y, x, z = (np.indices((64,) * 3).reshape(3, -1) + 0.5) / 32 - 1
    inside = np.flatnonzero((x - 0.1) ** 2 + (y + 0.2) ** 2 + (z - 0.3) ** 2 < 0.36)
    assert len(np.setxor1d(filled_voxels(ball), inside)) < 0.002 * len(inside)


def test_overlap_figures():
    cubes = {f"cube{x}": block((x, 0, 0), (0.5, 0.5, 0.5)) for x in (-0.5, -0.25, 0.5)}
    assert st.overlap(scene_of(**cubes)) == pytest.approx({"iou_max": 1 / 3, "iou_mean": 1 / 9})
    specks = {f"speck{i}": block((i / 8 - 0.5, 0.75, 0), (1 / 16,) * 3) for i in range(8)}
    assert st.overlap(scene_of(**cubes, **specks))["iou_mean"] == pytest.approx(1 / 3 / 20)
    assert st.overlap(scene_of(alone=cubes["cube0.5"])) == {"iou_max": 0, "iou_mean": 0}


def test_overlap_is_never_measured_after_separating():
    with pytest.raises(st.SceneError, match="before Separate Parts"):
        st.overlap(yard().separated())


def test_objects_iou_leaves_the_ground_out():
    ground = block((0, -0.625, 0), (1.5, 0.25, 1.5))
    truth, made = (scene_of(ground=ground, cube=block((x, -0.25, 0), (0.5,) * 3)) for x in (0, 0.25))
    assert objects_iou(made, truth) == pytest.approx(1 / 3)


def test_the_point_cloud_is_white_on_the_surface_and_in_the_unit_ball():
    cloud = st.white_point_cloud(scene_of(ball=sphere((5, 5, 5), 3, subdivisions=4)))
    assert (cloud.shape, cloud.dtype) == ((10000, 6), np.float32)
    assert (cloud[:, 3:] == 1).all()
    radii = np.linalg.norm(cloud[:, :3], axis=1)
    assert (radii.max(), radii.min() > 0.95) == (pytest.approx(1), True)


def test_routing_pictures_put_each_patch_in_its_place():
    plan = torch.tensor([[0.3, 0.1, 0.0, 0.1], [0.1, 0.2, 0.0, 0.2]])
    corners = pictures.assignment_picture(plan, None)[::517, ::517].reshape(4, 3)
    np.testing.assert_array_equal(corners, pictures.VOLUME_COLOURS[[0, 1, 2, 1]])
    brightness = pictures.attention_picture(plan, 0)[::517, ::517].reshape(4, 3).sum(axis=1)
    assert brightness[0] > brightness[1] > brightness[2]


def test_confidence_intervals_count_pictures_not_seeds():
    assert interval([1, 2, 3], 2) == "2.00 ± 2.48"
    figures = {"iou_mean": 0, "parts": 2, "seconds": 1, "megabytes": 5}
    results = [
        {"row": row, "picture": picture, "seed": seed, "iou_max": picture + 2 * (row == "a.3"), **figures}
        for row in ("a.1", "a.3")
        for picture in (1, 2, 3)
        for seed in range(5)
    ]
    assert "| a.3 | defaults | 4.0000 ± 2.4841 | 2.0000 ± 0.0000 |" in table(results)
