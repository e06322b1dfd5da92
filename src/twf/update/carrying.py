"""Keeping features for every stored image, though only the witnesses go through the network in each update."""

import numpy as np
import torch
from torch import Tensor

from twf.data.images import Images
from twf.model.knowledge import Knowledge
from twf.nn.passes import Features
from twf.readouts.statistics import Drift, block_deviations

RIDGE = 0.3
MOST_PROBES = 1024


def keep_features(old: Knowledge, new: Knowledge, probes: Images, before: Features, after: Features) -> None:
    """Set those of `new`, from what the update has computed anyway. `probes` may show how features have drifted."""
    stored = new.images()
    stored = stored.select(np.unique(stored.ids, return_index=True)[1])
    new.features = after.computed([*new.witnesses().ids.tolist(), *new.holdout["id"].tolist()])
    rest = stored.select(~np.isin(stored.ids, list(new.features)))
    rows, behind = _known(after, rest), rest.select(~after.knows(rest))
    earlier = {key: old.carried[key] for key in behind.ids.tolist() if key in old.carried} | _known(before, behind)
    if earlier and after is not before:
        earlier = _carried(earlier, probes, before, after)
    halved = {key: row.half() for key, row in (rows | earlier).items()}
    new.carried = {key: row for key, row in halved.items() if row.isfinite().all()}


def _known(features: Features, images: Images) -> dict[int, Tensor]:
    images = images.select(features.knows(images))
    return dict(zip(images.ids.tolist(), features.joined(images), strict=True))


def _carried(rows: dict[int, Tensor], probes: Images, before: Features, after: Features) -> dict[int, Tensor]:
    """Nothing, unless the update has followed the probes. What is missing is computed when it is asked for."""
    probes = probes.select(slice(MOST_PROBES))
    followed = probes.select(before.knows(probes) & after.knows(probes))
    if 2 * len(followed) <= len(probes):
        return {}
    start, widths = before.joined(followed), {name: before.net.block_width(name) for name in before.joined_names}
    drift = Drift.fit(start, after.joined(followed), block_deviations(start.var(0, correction=0), widths), RIDGE)
    values = torch.stack([row.float() for row in rows.values()])
    return dict(zip(rows, values + drift(values), strict=True))
