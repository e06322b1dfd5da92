"""Judging each image's label by all the other images: their class means, and its nearest neighbours among them."""

from typing import NamedTuple

import torch
from torch import Tensor

from twf.nn.net import Blocks
from twf.readouts.neighbours import Neighbours, directions, main_block, nearest_others
from twf.readouts.statistics import Statistics

# One for each round. Wrong labels widen the covariance just where the classes differ, so it counts little at first.
SHRINKAGES = (0.9, 0.3, 0.3)
NEIGHBOURS = 15
RIVALS = 15
CHUNK = 4096
NONE = 1e30  # the distance to a class that is not there
FEWEST_PEERS = 2  # other images of its class, for a label to be judged at all
DOUBT = 0.1  # from this chance of being wrong, a label is left out of the next round
SUSPECT = 0.2  # the chance of being wrong from which a label is worth a look
# Where the fit starts, and what it leans on while images are few: the logarithms of the two kinds of evidence's
# weights, and the logit of the share of wrong labels.
USUAL = torch.tensor([3.0, 0, -3])


class Verdicts(NamedTuple):
    wrong: Tensor  # the chance that the label is wrong
    rival: Tensor  # the likeliest other class
    prefers_rival: Tensor
    distance: Tensor  # squared, to the nearest class
    ambiguity: Tensor  # that, as a share of the distance to the furthest of the rivals
    neighbours: Neighbours

    def suspects(self) -> list[int]:
        """Worst first."""
        order = self.wrong.argsort(descending=True, stable=True)
        return order[((self.wrong > SUSPECT) & self.prefers_rival)[order]].tolist()


def cross_check(blocks: Blocks, labels: Tensor) -> Verdicts:
    """The share of wrong labels is fitted too, so that clean data raises few doubts and messy data many."""
    names, labels = labels.unique(return_inverse=True)
    features = torch.cat(list(blocks.values()), 1)
    widths = {name: block.shape[1] for name, block in blocks.items()}
    neighbours = nearest_others(directions(main_block(blocks)), NEIGHBOURS)
    judged = (labels.bincount()[labels] > FEWEST_PEERS) & (len(names) > 1)
    trusted = torch.ones_like(judged)
    for shrinkage in SHRINKAGES:
        trusted |= labels[trusted].bincount(minlength=len(names))[labels] <= FEWEST_PEERS
        classes, distances = _left_out_distances(features, labels, trusted, widths, shrinkage)
        evidence = -torch.stack([distances, _nearest_of(classes, labels, trusted, neighbours)], 2).clamp(min=1e-6).log()
        weights, share = _fit(evidence[judged], len(names))
        scores = evidence @ weights
        wrong = _explanations(scores, share, len(names)).softmax(1)[:, 1] * judged
        trusted = wrong < DOUBT
    best = scores[:, 1:].argmax(1, keepdim=True) + 1
    prefers_rival = (scores.gather(1, best)[:, 0] > scores[:, 0]) & judged
    nearest, furthest = distances.amin(1), distances.where(distances < NONE, 0).amax(1).clamp(min=1e-12)
    return Verdicts(wrong, names[classes.gather(1, best)[:, 0]], prefers_rival, nearest, nearest / furthest, neighbours)


def _left_out_distances(
    features: Tensor, labels: Tensor, counted: Tensor, widths: dict[str, int], shrinkage: float
) -> tuple[Tensor, Tensor]:
    """Each image's own class and then its nearest rivals, with their distances had the image not been counted."""
    statistics = Statistics.empty(widths).grown(int(labels.max()) + 1)
    for rows in counted.nonzero()[:, 0].split(CHUNK):
        statistics = statistics.added(features[rows], labels[rows])
    (whiten, means), counts = statistics.discriminant(shrinkage), statistics.counts
    classes, distances = [], []
    for rows in torch.arange(len(labels)).split(CHUNK):
        points, own = features[rows] @ whiten + means[-1], labels[rows, None]
        peers = counts[own] - counted[rows, None].float()
        offset = points - means[own[:, 0]]
        stretch, size = counts[own] / peers.clamp(min=1), offset.square().sum(1, keepdim=True)
        # Sherman and Morrison's formula takes the image out of the covariance.
        part = statistics.trust(shrinkage) * stretch * counted[rows, None]
        gain = part / (1 - part * size).clamp(min=1e-4)
        along = (points * offset).sum(1, keepdim=True) - offset @ means[:-1].T
        # A mean of few images is itself off, and would count against small classes.
        others = (torch.cdist(points, means[:-1]).square() + gain * along.square()) / (1 + 1 / counts)
        to_own = (stretch.square() * (size + gain * size.square()) / (1 + 1 / peers)).where(peers > 0, NONE)
        rivals = others.scatter(1, own, NONE).topk(min(RIVALS, len(counts) - 1) or 1, largest=False)
        classes.append(torch.cat([own, rivals.indices], 1))
        distances.append(torch.cat([to_own, rivals.values], 1))
    return torch.cat(classes), torch.cat(distances)


def _nearest_of(classes: Tensor, labels: Tensor, trusted: Tensor, neighbours: Neighbours) -> Tensor:
    """The squared distance to the nearest image of each of `classes`, or else to the furthest neighbour."""
    squares = torch.nn.functional.pad(neighbours.distances.square() + 1e-3, (1, 0))  # also for a lone image
    shown = torch.nn.functional.pad(labels.where(trusted, -1)[neighbours.rows], (1, 0), value=-1)
    return squares[:, None].where(shown[:, None] == classes[:, :, None], squares[:, None, -1:]).amin(2)


def _explanations(scores: Tensor, share: Tensor, classes: int) -> Tensor:
    """The log-chances of each label as the right one, and as a slip from another class. `share` is a logit."""
    chances, logsigmoid = scores.log_softmax(1), torch.nn.functional.logsigmoid
    slip = logsigmoid(share) + chances[:, 1:].logsumexp(1) - torch.tensor(max(1, classes - 1)).log()
    return torch.stack([logsigmoid(-share) + chances[:, 0], slip], 1)


@torch.inference_mode(False)
def _fit(evidence: Tensor, classes: int) -> tuple[Tensor, Tensor]:
    values, evidence = USUAL.clone().requires_grad_(), evidence.clone()
    optimizer = torch.optim.LBFGS([values], max_iter=30, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        optimizer.zero_grad()
        likelihood = _explanations(evidence @ values[:2].exp(), values[2], classes).logsumexp(1).sum()
        total = ((values - USUAL).square().sum() / 2 - likelihood) / (len(evidence) + 1)
        total.backward()
        return total.detach()

    optimizer.step(loss)
    return values.detach()[:2].exp(), values.detach()[2]
