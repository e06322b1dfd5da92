"""What the methods for pretrained ViTs compute, against a ViT in NumPy."""

import numpy as np
import pytest
import torch
from helpers import labelled, learner, taught
from numpy_vit import DEPTH, WIDTH, W, array, cosine, embedded, encoded, features, small_vit
from scipy.special import log_softmax

from twf.methods import Batch
from twf.methods.inflora import free_directions, widened
from twf.nn.adapters import BlockAdapter, LowRank

SMALL = {"backbone": small_vit, "precision": "float32", "holdout": 0, "epochs": 1}
STILL = {"crop_area": 1, "flip": False}
IMAGES, LABELS = labelled("abcdefgh", 1, seed=1)[0], np.arange(8) % 2 + 2


def close(tensor, wanted):
    np.testing.assert_allclose(array(tensor), wanted, atol=1e-4)


def trained(method, *tasks, **options):
    """The net, and the terms of a step on IMAGES in its last update."""
    student = taught(*tasks or ("ab", "cd"), method=method, count=8, **SMALL | options)
    batch = Batch(torch.from_numpy(IMAGES), torch.from_numpy(LABELS), None, None, {})
    return student.model.net, student.recipe().restored_method(student.model).loss(student.model.net, batch, ()).terms


def local_ce(net, rows):
    logits = (np.array(rows) @ array(net.head.weight).T + array(net.head.bias))[:, 2:]
    return -log_softmax(logits, 1)[np.arange(8), LABELS - 2].mean()


def test_l2p():
    net, terms = trained("l2p")
    prompts, keys, wanted, pulls, choices = array(net.student.prompts), array(net.student.keys), [], [], set()
    assert prompts.shape == (10, 5, WIDTH)
    for image in IMAGES:
        cosines, tokens = cosine(features(image), keys), embedded(image)
        chosen = np.argsort(-cosines)[:5]
        placed = prompts[chosen].reshape(25, WIDTH) + W["pos_embed"][0, 0]
        wanted.append(encoded(np.concatenate([tokens[:1], placed, tokens[1:]]))[1:26].mean(0))
        pulls.append(cosines[chosen].sum())
        choices.add(frozenset(chosen))
    assert len(choices) > 1  # or a vote would pass
    close(net.features(torch.from_numpy(IMAGES)), wanted)
    close(terms["new"], local_ce(net, wanted))
    close(terms["keys"], -0.1 * np.mean(pulls))


def test_dualprompt():
    net, terms = trained("dualprompt")
    pool, queries = net.student, np.array([features(image) for image in IMAGES])
    shared, own = array(pool.shared), array(pool.prefixes())
    assert shared.shape == (2, 10 * WIDTH) and own.shape == (2, 3, 10 * WIDTH)
    close(terms["new"], local_ce(net, [features(image, prefixes=[*shared, *own[1]]) for image in IMAGES]))
    close(terms["keys"], -cosine(queries, array(pool.keys())[1]).mean())

    pool.keys.earlier[0], pool.keys.latest.data[0] = torch.from_numpy(queries[:2])  # so that the choices differ
    pool.prefixes.latest.data.neg_()
    own, tasks = array(pool.prefixes()), cosine(queries[:, None], queries[:2]).argmax(1)
    wanted = [features(image, prefixes=[*shared, *own[task]]) for image, task in zip(IMAGES, tasks, strict=True)]
    close(net.features(torch.from_numpy(IMAGES)), wanted)


def test_dualprompt_starts_from_the_last_prefixes_and_leaves_them():
    first = array(taught("ab", method="dualprompt", **SMALL).model.net.student.prefixes())[0]
    earlier, latest = array(taught("ab", "cd", method="dualprompt", **SMALL).model.net.student.prefixes())
    assert np.array_equal(earlier, first) and 0 < abs(latest - first).max() < 0.02


def test_coda_prompt():
    net, terms = trained("coda-prompt", components=3, orthogonality=0.1, lr=0.05)
    prefixes, keys, masks = tables = [array(table()).transpose(1, 0, 2) for table in net.student.tables()]
    assert prefixes.shape == (5, 6, 8 * WIDTH)
    wanted = [
        features(image, prefixes=[cosine(features(image) * masks[i], keys[i]) @ prefixes[i] for i in range(5)])
        for image in IMAGES
    ]
    close(net.features(torch.from_numpy(IMAGES)), wanted)
    close(terms["new"], local_ce(net, wanted))
    overlaps = [np.square(rows @ rows.T - np.eye(6)).mean() for table in tables for rows in table]
    close(terms["orthogonality"], 0.1 * sum(overlaps))


@pytest.mark.parametrize("components", [3, 10])
def test_coda_prompts_components_start_orthonormal_to_the_earlier_ones_that_fit(components):
    pool = taught("ab", method="coda-prompt", components=components, lr=0.05, **SMALL).model.net.student
    before = [array(table()) for table in pool.tables()]
    pool.grow(components)
    for table, earlier in zip(pool.tables(), before, strict=True):
        assert np.array_equal(array(table.earlier), earlier)
        rows = array(table())[-min(2 * components, earlier.shape[2]) :]
        wanted = np.eye(len(rows))[-components:]
        close(torch.einsum("mbd,nbd->bmn", table.latest.double(), torch.from_numpy(rows)), [wanted] * 5)


def test_ranpacs_adapter_and_cosine_head():
    student = taught("abcd", method="ranpac", lr=0.5, adapter_width=4, **SMALL | {"epochs": 3})
    net, method = student.model.net, student.recipe().restored_method(student.model)
    adapters = [part for part in net.modules() if isinstance(part, BlockAdapter)]
    assert len(adapters) == DEPTH and method.sigma != 1

    def beside(index, x):
        down, down_bias, up, up_bias = map(array, adapters[index].added())
        return 0.1 * (np.maximum(x @ down.T + down_bias, 0) @ up.T + up_bias)

    wanted = np.array([features(image, beside_mlp=beside) for image in IMAGES])
    assert abs(wanted - [features(image) for image in IMAGES]).max() > 0.01
    close(net.features(torch.from_numpy(IMAGES)), wanted)
    net.head.weight.data.copy_(torch.from_numpy(wanted[:4] - 1))
    logits = method.sigma.item() * cosine(wanted[:, None], wanted[:4] - 1)
    terms = method.loss(net, Batch(torch.from_numpy(IMAGES), torch.from_numpy(LABELS), None, None, {}), ()).terms
    close(terms["new"], -log_softmax(logits, 1)[np.arange(8), LABELS].mean())


def test_slca_learns_locally_and_leaves_the_old_rows():
    student = taught("ab", method="slca", **SMALL)
    before = array(student.model.net.head.weight)
    student.configure(lr=1e-9, head_lr=1e-3, weight_decay=1)
    student.learn(labelled("cd"))
    head = student.model.net.head
    assert np.array_equal(array(head.weight[:2]), before)
    assert 0.012 < head.weight[2:].std() < 0.03 and head.bias[2:].abs().max() < 0.005
    net, terms = trained("slca", lr=1e-9)
    close(terms["new"], local_ce(net, [features(image) for image in IMAGES]))


AXES = torch.linalg.qr(torch.randn(5, 5, generator=torch.Generator().manual_seed(0)).double()).Q


def on_axes(*values):
    return AXES * torch.tensor(values) @ AXES.T


@pytest.mark.parametrize(
    ("used", "share", "first", "wanted"),
    [  # The squares are 36, 16, 9, 4 and 1, of 66.
        ((0, 0, 0, 0, 0), 0.95, True, (1, 1, 1, 0, 0)),
        ((0, 0, 0, 0, 0), 0.5, True, (1, 0, 0, 0, 0)),
        ((0, 1, 0, 0, 1), 0.8, False, (1, 1, 0, 0, 1)),
        ((0, 1, 0, 0, 1), 0.81, False, (1, 1, 1, 0, 1)),
        ((1, 1, 0, 0, 0), 0.75, False, (1, 1, 0, 0, 0)),
    ],
)
def test_inflora_protects_the_fewest_directions_that_suffice(used, share, first, wanted):
    close(widened(on_axes(6, 4, 3, 2, 1), on_axes(*used), share, first), on_axes(*wanted))


def test_inflora_takes_no_direction_where_none_is_left():
    close(free_directions(on_axes(6, 4, 3, 2, 1), on_axes(1, 1, 1, 1, 1), 2), np.zeros((2, 5)))


def test_inflora_moves_keys_and_values_only_along_new_leading_inputs():
    def moments(names):
        inputs = [[] for _ in range(DEPTH)]
        for image in labelled(names)[0]:
            features(image, inputs=inputs)
        return [np.concatenate(each).T @ np.concatenate(each) for each in inputs]

    student = taught("ab", method="inflora", rank=2, lr=1e-9, planned_updates=2, protected=0.8, **SMALL | STILL)
    student.configure(lr=0.01)
    student.learn(labelled("cd"))
    layers = [part for part in student.model.net.modules() if isinstance(part, LowRank)]
    for index, (layer, first, second) in enumerate(zip(layers, moments("ab"), moments("cd"), strict=True)):
        directions, values, _ = np.linalg.svd(first)
        basis = directions[:, : max(1, np.argmax(np.cumsum(values**2) >= 0.8 * sum(values**2)))]
        free = np.linalg.svd(second - basis @ basis.T @ second)[0]
        close(layer.down.weight.T @ layer.down.weight, free[:, :2] @ free[:, :2].T / 3)
        change = array(layer.layer.weight) - W[f"blocks.{index}.attn.qkv.weight"]
        assert not change[:WIDTH].any() and all(abs(part).max() > 1e-3 for part in np.split(change[WIDTH:], 2))
        np.testing.assert_allclose(change @ free[:, :2] @ free[:, :2].T, change, atol=1e-5)
        if not index:  # only its inputs are the same after training
            for direction in free.T:
                if np.square(basis.T @ second).sum() < 0.9 * np.square(second).sum():
                    basis = np.column_stack([basis, direction])
            close(student.model.knowledge.method_state["used"][0], basis @ basis.T)


def test_clipping_covers_prompts_keys_and_head_together():
    student = learner("l2p", optimizer="sgd", lr=1, head_lr=1, clip=0.01, **SMALL)

    def weights():
        student.learn(labelled("ab", 4))
        net = student.model.net
        return torch.cat([each.detach().flatten() for each in (*net.added_parameters(), *net.head.parameters())])

    assert float((weights() - weights()).norm()) == pytest.approx(0.01, rel=0.01)
