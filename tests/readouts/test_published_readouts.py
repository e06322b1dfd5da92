"""The readouts of SimpleCIL, FeCAM, RanPAC and SLCA, against their papers' formulas in plain NumPy."""

import numpy as np
import pytest
import torch

from twf.data.images import Images
from twf.errors import SettingsError
from twf.readouts import READOUTS, Lesson, aligned, mahalanobis, moments, random_ridge
from twf.readouts.gram import Gram

RNG = np.random.default_rng(0)
Y = np.arange(120) % 4
X = (RNG.normal(size=(4, 6))[Y] + RNG.normal(size=(120, 6)) @ RNG.normal(size=(6, 6)) / 2 + 1).astype(np.float32)
QUERIES = RNG.normal(1, 1, (7, 6)).astype(np.float32)
HEAD = {"weight": torch.from_numpy(RNG.normal(size=(5, 6))).float(), "bias": torch.arange(5.0) / 4}
ROWS = np.arange(120)


def blocks(features):
    features = torch.from_numpy(features)
    return {"student.features": features, "student.logits": features @ HEAD["weight"].T + HEAD["bias"]}


def images(rows, labels):
    return Images.of(np.zeros((len(rows), 1, 1, 3), np.uint8), labels[rows], rows)


def teach(readout, rows, labels=Y, classes=4, revoked=ROWS[:0], wrong=Y):
    def features(some):
        return blocks(X[some.ids])

    none = images(ROWS[:0], Y)
    fresh, gone = images(rows, labels), images(revoked, wrong)
    readout.learn(Lesson(features, features, False, fresh, gone, none, none, classes, none, HEAD, seed=3))
    return readout


def blank(name, **config):
    kind = READOUTS.find(name)
    return kind(kind.Config(**config))


def untidily_taught(name, **config):
    """All of X, but with classes that come late or return, an update with nothing new, and labels put right."""
    wrong, slips = Y.copy(), ROWS[Y == 0][:3]
    wrong[slips] = 1
    early = (Y < 2) & (ROWS < 70)
    readout = teach(blank(name, **config), ROWS[early], wrong, classes=2)
    teach(teach(readout, ROWS[~early]), ROWS[:0])
    return teach(readout, slips, revoked=slips, wrong=wrong)


def logits(readout):
    return readout(blocks(QUERIES), torch.arange(4))[0].numpy()


def unit(rows):
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    monkeypatch.setattr(moments, "CHUNK", 50)
    monkeypatch.setattr(mahalanobis, "CLASSES_AT_ONCE", 3)


def test_prototypes_are_the_means_of_raw_features_compared_by_cosine():
    means = np.stack([X[label == Y].mean(0) for label in range(4)])
    np.testing.assert_allclose(logits(untidily_taught("prototypes")), 20 * unit(QUERIES) @ unit(means).T, atol=1e-4)


@pytest.mark.parametrize(("first", "second"), [(1, 0), (10, 10), (2, 0.5)])
def test_fecam_distances(first, second):
    wanted, eye = [], np.eye(6)
    for label in range(4):
        z = unit(X[label == Y].astype(float))
        covariance = np.cov(z.T)
        shrunk = (
            covariance + first * covariance[eye == 1].mean() * eye + second * covariance[eye == 0].mean() * (1 - eye)
        )
        correlation, gaps = shrunk / np.sqrt(np.outer(np.diag(shrunk), np.diag(shrunk))), unit(QUERIES) - z.mean(0)
        wanted.append([gap @ np.linalg.inv(correlation) @ gap for gap in gaps])
    readout = untidily_taught("mahalanobis", diagonal_shrinkage=first, off_diagonal_shrinkage=second)
    np.testing.assert_allclose(logits(readout), -10 * np.transpose(wanted), rtol=1e-4)


def test_fecam_with_one_image_a_class_is_euclidean():
    wanted = np.square(unit(QUERIES)[:, None] - unit(X[:4])).sum(2)
    np.testing.assert_allclose(logits(teach(blank("mahalanobis"), ROWS[:4])), -10 * wanted, rtol=1e-4)


def test_fecam_inverts_only_the_classes_of_the_update(monkeypatch):
    readout, inverted = teach(blank("mahalanobis"), ROWS[Y < 3], classes=3), []
    monkeypatch.setattr(readout, "_whitening", lambda covariance: inverted.append(covariance) or covariance)
    teach(readout, ROWS[Y == 3])
    assert len(inverted) == 1


def test_fecam_refuses_a_shrinkage_that_gives_no_distance():
    with pytest.raises(SettingsError, match="`off_diagonal_shrinkage`"):
        teach(blank("mahalanobis", off_diagonal_shrinkage=1000), ROWS)


@pytest.mark.parametrize("size", [1, 2, 5, 8, 33])
def test_a_packed_gram_matrix_solves_as_a_full_one(size):
    rng, gram = np.random.default_rng(size), Gram.zeros(size)
    rows, right = rng.normal(size=(9, size)), rng.normal(size=(size, 3))
    gram.add(torch.tensor(rows).float())
    gram.add(torch.tensor(rows[:2]).float(), -1)
    wanted = np.linalg.solve(rows[2:].T @ rows[2:] + 0.5 * np.eye(size), right)
    np.testing.assert_allclose(gram.solve(torch.tensor(right).float(), 0.5), wanted, atol=1e-4)
    assert gram.solve(torch.tensor(right).float(), -1000) is None


def ridge(rows, targets, penalty):
    return np.linalg.solve(rows.T @ rows + penalty * np.eye(rows.shape[1]), rows.T @ targets)


def projected(readout, features):
    return np.maximum(features @ readout.projection.double().numpy(), 0) if readout.config.projections else features


@pytest.mark.parametrize("projections", [0, 41, 300])
def test_ranpac_is_ridge_regression_on_all_images(projections):
    readout = untidily_taught("random-ridge", projections=projections, penalty=30)
    wanted = projected(readout, QUERIES) @ ridge(projected(readout, X), np.eye(4)[Y], 30)
    np.testing.assert_allclose(logits(readout), 10 * wanted, atol=5e-3)


@pytest.mark.parametrize("projections", [20, 300])
def test_ranpac_chooses_its_penalty_on_a_fifth_of_the_update(projections):
    readout = teach(teach(blank("random-ridge", projections=projections), ROWS[50:]), ROWS[:50][::-1].copy())
    assert abs(readout.projection.mean()) < 0.2 and abs(readout.projection.std() - 1) < 0.15
    rows, targets = projected(readout, X[:50]), np.eye(4)[Y[:50]]
    penalties = 10.0 ** np.arange(-8, 9)
    errors = [np.square(rows[40:] @ ridge(rows[:40], targets[:40], each) - targets[40:]).sum() for each in penalties]
    assert float(readout.sums["penalty"]) == penalties[np.argmin(errors)]


@pytest.mark.parametrize("rows", [ROWS[Y == 3], ROWS[50:55]], ids=["one class", "few images"])
def test_ranpac_keeps_its_penalty_where_an_update_cannot_choose_one(rows):
    readout = teach(blank("random-ridge", projections=40), ROWS[:50][Y[:50] < 3], classes=3)
    readout.sums["penalty"] = torch.tensor(123.0)
    assert teach(readout, rows).sums["penalty"] == 123


def test_ranpac_survives_a_penalty_that_float32_cannot_hold():
    readout = teach(blank("random-ridge", projections=300, penalty=random_ridge.PENALTIES[0]), ROWS[:12])
    rows = projected(readout, X[:12])
    wanted = projected(readout, QUERIES) @ np.linalg.pinv(rows) @ np.eye(4)[Y[:12]]
    np.testing.assert_allclose(logits(readout), 10 * wanted, atol=0.5)


def test_ranpac_forgets_a_class_as_if_its_images_had_been_centred():
    readout = untidily_taught("random-ridge", projections=41, penalty=30)
    readout.erase([1])
    rows = projected(readout, X)
    rows[Y == 1] -= rows[Y == 1].mean(0)
    np.testing.assert_allclose(
        logits(readout), 10 * projected(readout, QUERIES) @ ridge(rows, np.eye(4)[Y], 30), atol=5e-3
    )


def test_slca_aligns_from_its_second_update_on():
    readout = teach(blank("aligned"), ROWS[Y < 2], classes=2)
    assert np.array_equal(logits(readout), blocks(QUERIES)["student.logits"])
    teach(readout, ROWS[Y >= 2])
    assert readout.sums["tasks"].tolist() == [1, 1, 2, 2] and readout.weight[:4].all() and not readout.weight[4].any()


def test_slca_keeps_each_classes_covariance():
    kept = moments.Moments(untidily_taught("aligned", align_epochs=0).sums)
    for label in range(4):
        root = aligned._root(kept.covariance(label))
        np.testing.assert_allclose(root.T @ root, np.cov(X[label == Y].T) + 1e-4 * np.eye(6), atol=2e-5)


def test_slca_alignment_steps(monkeypatch):
    """With no spread and one sample a class, the steps can be followed by numerical gradients."""
    monkeypatch.setattr(aligned, "_root", torch.zeros_like)
    monkeypatch.setattr(torch, "randperm", lambda count, generator: torch.arange(count))
    readout = teach(teach(blank("aligned", align_samples=1, align_epochs=3), ROWS[Y < 2], classes=2), ROWS[Y >= 2])
    means = [np.hstack([X[label == Y].mean(0) * share, [1]]) for label, share in enumerate([0.95, 0.95, 1, 1])]

    def loss(head, label):
        scores = head @ means[label]
        scores /= 0.1 * (np.linalg.norm(scores[:2]) + np.linalg.norm(scores[2:])) / 2
        return np.log(np.exp(scores).sum()) - scores[label]

    head, velocity = np.column_stack([HEAD["weight"], HEAD["bias"]])[:4].astype(float), 0
    for rate in (0.01, 0.0075, 0.0025):
        for label in range(4):
            nudges = np.eye(28).reshape(28, 4, 7) * 1e-6
            gradient = (
                np.reshape([loss(head + each, label) - loss(head - each, label) for each in nudges], (4, 7)) / 2e-6
            )
            velocity = 0.9 * velocity + gradient + 5e-4 * head
            head = head - rate * velocity
    np.testing.assert_allclose(logits(readout)[:, :4], QUERIES @ head[:, :6].T + head[:, 6], atol=1e-4)


@pytest.mark.parametrize("name", ["prototypes", "mahalanobis", "aligned"])
def test_nothing_of_an_erased_class_is_left(name):
    readout = untidily_taught(name)
    readout.erase([2])
    by_class = {**readout.state_dict(), **readout.sums}
    assert "scatter.2" not in by_class
    assert not any(by_class[key][2].any() for key in by_class.keys() & {"means", "counts", "whiten", "weight", "bias"})
    assert not any(each[2].any() for each in readout.buffers() if each.ndim)
