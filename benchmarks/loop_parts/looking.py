"""Sorting an inbox that holds nine unlearned classes, and whether heatmaps are faithful."""

from collections import Counter

import numpy as np
import torch
from PIL import Image

import twf
from loop_parts.shop import Figures, Shop, percent
from twf.curate.sorting import arrange

EXPLAINED, COVERED = 60, 0.2


def sort(shop: Shop) -> Figures:
    (paths, truth, known), learner = shop.scored, twf.load(shop.path)
    for inbox, rows in {"all photos": np.arange(len(paths)), "every fourth": np.arange(0, len(paths), 4)}.items():
        found, old = arrange(learner, [str(paths[row]) for row in rows], shop.rows[rows]), known[rows]
        labels, groups = np.array([each.label for each in found]), np.array([each.group or 0 for each in found])
        members = [truth[rows][groups == group] for group in set(groups) - {0}]
        unfamiliar = np.array([each.novelty for each in found]) > learner.max_novelty
        yield {
            "inbox": inbox,
            "new photos in groups": percent((groups[~old] > 0).mean()),
            "purity": percent(sum(max(Counter(each).values()) for each in members), (groups > 0).sum()),
            "groups": len(members),
            "known photos with a label": percent((labels[old] != None).mean()),  # noqa: E711
            "known photos in groups": percent((groups[old] > 0).mean()),
            "labels that are right": percent((labels == truth[rows]).sum(), (labels != None).sum()),  # noqa: E711
            "none of these, new": percent(unfamiliar[~old].mean()),
            "none of these, known": percent(unfamiliar[old].mean()),
        }


def explain(shop: Shop) -> Figures:
    """The random part has the hot part's shape, moved elsewhere, since scattered pixels would be an easy rival."""
    (paths, _, known), learner, rng = shop.scored, twf.load(shop.path), np.random.default_rng(0)
    module, chances = learner.module(), []
    for row in rng.choice(np.flatnonzero(known), EXPLAINED, replace=False):
        found = twf.explain(learner, paths[row], neighbours=0)
        heat = np.asarray(Image.fromarray(found.heatmap).resize(found.pixels.shape[:2], Image.Resampling.BILINEAR))
        hot = heat > np.quantile(heat, 1 - COVERED)
        masks = (hot & False, hot, np.roll(hot, rng.integers(len(hot), size=2), (0, 1)))
        covered = np.stack([np.where(mask[..., None], found.pixels.mean((0, 1)), found.pixels) for mask in masks])
        with torch.no_grad():
            chances.append(module(torch.from_numpy(covered).byte())[0][:, module.classes.index(found.label)].numpy())
    whole, hot, random = np.transpose(chances)
    means = {"uncovered": whole, "hot part covered": hot, "random part covered": random}
    yield {
        **{name: percent(each.mean()) for name, each in means.items()},
        "hot hurts more": percent((hot < random).mean()),
    }
