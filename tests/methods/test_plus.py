"""twf-plus as it runs on the default backbone: no sibling, cached tokens, and only a part of each change kept."""

import numpy as np
import pytest
import torch
from helpers import differences, labelled, learner, tensors

import twf
from twf.errors import SettingsError
from twf.methods.defaults import defaults
from twf.nn.net import Net
from twf.settings import DEFAULT_BACKBONE

RECIPE = defaults({"twf-plus"}, ["other", "pretrained", DEFAULT_BACKBONE])
RECIPE |= {"readout": "gaussian", "optimizer": "adamw"}
RECIPE |= {"backbone": "test_vit", "lr": 1e-3, "holdout": 0, "precision": "float32", "min_steps": 0}


def student_of(*tasks, **options):
    student = learner(**RECIPE | options)
    for names in tasks:
        student.learn(labelled(names))
    return student


def weights(student):
    return torch.cat([each.detach().flatten() for each in student.model.net.student.parameters()])


def change(**options):
    student = student_of("ab", kept_change=1, memory=options.get("memory", 40))
    start = weights(student)
    student.configure(**options)
    student.learn(labelled("cd"))
    return weights(student) - start


def test_it_learns_with_one_network():
    student = student_of("ab", "c", "de")
    assert student.model.net.sibling is None and not student.model.knowledge.method_state
    assert student.evaluate(labelled("abcde", 5, seed=1)).accuracy == 1


@pytest.mark.parametrize(("memory", "share"), [(40, 1), (2, 0.5), (0, 0)])
def test_the_change_that_is_kept_shrinks_with_the_stored_images_of_old_classes(memory, share, monkeypatch):
    got = change(kept_change=0.4, memory=memory)
    monkeypatch.setattr("twf.methods.twf.plus._witnessed", lambda task: 1)
    whole = change(kept_change=1, memory=memory)
    assert whole.abs().max() > 1e-3
    torch.testing.assert_close(got, 0.4 * share * whole, atol=1e-6, rtol=0)


def test_training_sees_a_share_of_the_patches(monkeypatch):
    lengths, features = set(), Net.features

    def watched(net, x):
        if torch.is_grad_enabled():
            lengths.add(x.shape[1])
        return features(net, x)

    monkeypatch.setattr(Net, "features", watched)
    student_of("ab", image_size=64, kept_patches=0.25)
    assert lengths == {1 + 4}


def test_stored_images_keep_their_features_until_they_are_forgotten(tmp_path):
    student = student_of("ab", "cd", memory=10, holdout=1)
    student.save(tmp_path)
    twf.forget(tmp_path, "a")
    model = twf.load(tmp_path, precision="float32").model
    knowledge, stored = model.knowledge, model.knowledge.memory.images().join(model.knowledge.holdout.images())
    assert sorted(knowledge.features) == sorted(stored.ids) and 0 not in stored.labels
    wanted = model.net.blocks(stored.pixels(), ["student.features"])["student.features"]
    got = torch.stack([knowledge.features[key][: model.net.width] for key in stored.ids])
    torch.testing.assert_close(got, wanted, atol=1e-4, rtol=1e-4)


def test_recalled_features_give_what_computing_them_again_does():
    recalling, computing = student_of("ab", "c"), student_of("ab", "c")
    computing.model.knowledge.features.clear()
    for student in (recalling, computing):
        student.learn(labelled("de"))
    images = labelled("abcdexy", 1, seed=1)[0]
    novelties = ([each.novelty for each in student.predict(images)] for student in (recalling, computing))
    np.testing.assert_allclose(*novelties, atol=5e-3)


def test_distilling_is_refused_where_there_is_no_sibling():
    student = student_of("ab")
    before = tensors(student)
    student.configure(lambda_fp=0.005, kept_patches=1)
    with pytest.raises(SettingsError, match="first update"):
        student.learn(labelled("c"))
    assert differences(before, student) == []


def test_the_ends_of_a_panorama_count():
    def panoramas(names, seed):
        images, labels = labelled(names, 12, seed)
        wide = np.full((len(images), 32, 160, 3), 128, np.uint8)
        wide[:, :, -32:] = images
        return wide, labels

    student = student_of(image_size=64)
    student.learn(panoramas("abc", 0))
    assert student.evaluate(panoramas("abc", 1)).accuracy == 1


@pytest.mark.parametrize(("full_rate_steps", "share"), [(0, 1), (9, 1), (8, 1), (2, 0.5)])
def test_the_rate_of_a_long_update_falls_with_the_root_of_its_steps(full_rate_steps, share):
    eight_steps = {"epochs": 4, "batch_size": 12}
    got = change(full_rate_steps=full_rate_steps, **eight_steps)
    torch.testing.assert_close(got, change(full_rate_steps=0, lr=RECIPE["lr"] * share, **eight_steps), atol=0, rtol=0)


@pytest.mark.parametrize(("names", "seed", "share"), [("cd", 1, 1), ("a", 1, 1 / 2), ("ac", 1, 2 / 3), ("a", 0, 1)])
def test_the_rate_of_returning_classes_falls_with_their_stored_images(names, seed, share):
    """Seed 0 brings the very images that are stored, which are not counted twice."""
    slowed, plain = (student_of("ab", slow_returns=slow) for slow in (True, False))
    plain.configure(lr=RECIPE["lr"] * share)
    for student in (slowed, plain):
        student.learn(labelled(names, seed=seed))
    torch.testing.assert_close(weights(slowed), weights(plain), atol=0, rtol=0)
