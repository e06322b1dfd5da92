"""Finding a tenth of the labels made wrong, beside cleanlab on the same features."""

import functools

import numpy as np
import torch
from panel import labelled, splits
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import cross_val_predict
from sklearn.preprocessing import StandardScaler

import twf
from loop_parts.shop import Figures, Shop, percent
from twf.readouts.crosscheck import cross_check

SEEDS = 3
PENALTIES = (1000, 100, 10)
FILTERS = ("prune_by_noise_rate", "confident_learning", "low_self_confidence")  # the first is its default


def cleanlabs(rows: np.ndarray, labels: np.ndarray) -> dict[str, np.ndarray]:
    """Its recommended recipe, with the regression's penalty chosen by cross-validation."""
    from cleanlab.filter import find_label_issues

    rows = StandardScaler().fit_transform(rows)
    regressions = (LogisticRegression(alpha=penalty) for penalty in PENALTIES)
    tried = (cross_val_predict(each, rows, labels, cv=5, method="predict_proba") for each in regressions)
    chances = min(tried, key=lambda each: log_loss(labels, each))
    return {f"cleanlab, {kind}": find_label_issues(labels, chances, filter_by=kind, n_jobs=1) for kind in FILTERS}


def audit(shop: Shop) -> Figures:
    learner = twf.Learner()
    for stream in ("grocery", "leaves", "characters"):
        paths, names = labelled(splits(shop.data, stream, shop.validation)[shop.validation])
        rows, truth = shop.kept(stream, functools.partial(learner.embed, paths)), np.unique_inverse(names)[1]
        blocks, found = learner.embedder().blocks(torch.from_numpy(rows)), {}
        for seed in range(SEEDS + 1):  # the last is clean
            rng, labels, classes = np.random.default_rng(seed), truth.copy(), truth.max() + 1
            wrong = rng.permutation(len(truth))[: len(truth) // 10 * (seed < SEEDS)]
            labels[wrong] = (labels[wrong] + rng.integers(1, classes, len(wrong))) % classes
            ours = np.isin(np.arange(len(truth)), cross_check(blocks, torch.from_numpy(labels)).suspects())
            for who, flagged in {"twf": ours, **cleanlabs(rows, labels)}.items():
                found.setdefault(who, []).append((flagged[wrong].sum(), len(wrong), flagged.sum()))
        for who, (*noisy, clean) in found.items():
            hits, wrong, flagged = np.sum(noisy, 0)
            figures = {"found": percent(hits, wrong), "precision": percent(hits, flagged)}
            yield {"data": stream, "who": who, **figures, "flagged when clean": percent(clean[2], len(truth))}
