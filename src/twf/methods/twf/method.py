"""Transfer without Forgetting (Boschini et al., 2022)."""

import base64
import copy
import math
from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor, nn

from twf.data.augment import move_field
from twf.data.images import Images
from twf.data.thumbnails import thumbnail
from twf.methods.base import Batch, Feed, Group, Method, Step, Task
from twf.methods.losses import masked_ce
from twf.methods.stored_logits import StoredLogitOptions, logit_columns, logit_mse, remember_logits, store_final_logits
from twf.methods.twf.distill import Noise, Stored, diversity, tap_losses
from twf.methods.twf.fusion import fusing, should_fuse
from twf.methods.twf.gates import Branches, Factors, Gate
from twf.nn.bodies import Body
from twf.nn.net import Net, Tapped
from twf.runtime.device import memory_format
from twf.settings import Count, Positive, Settings, Weight

GATE_WEIGHT_BUDGET = 16_000_000  # per-task gate weights that are kept, unless `gate_tasks` says otherwise
WIDE_OPEN = 1e3


class TwF(Method):
    class Config(StoredLogitOptions):
        alpha: Weight = 0.3
        beta: Weight = 0.9
        lambda_fp: Weight = 0.005
        lambda_div: Weight = 0.1
        lambda_rep: Weight = 0.1
        diversity: Literal["raw", "unit"] = "raw"
        gates: Literal[Branches, "open"] = "both"
        task_conditioning: bool = True
        gate_tasks: Count = 0
        gate_lr: Positive = 0.03
        q_std: Positive = math.sqrt(2)
        sibling_statistics: Literal["fixed", "batch"] = "fixed"

    feed = Feed(memory="reservoir", draws=1, sibling=True)
    fixed = ("gates", "task_conditioning", "gate_tasks")

    def __init__(self, settings: Settings, config: Any, net: Net) -> None:
        super().__init__(settings, config, net)
        channels = [shape[0] for shape in net.tap_shapes]
        gated = config.gates != "open" and net.sibling is not None
        self.gates: Any = nn.ModuleList(Gate(width, config.gates, config.q_std) for width in channels if gated)
        # Tasks take the slots in turn. Rows of a task that has lost its slot go on with their stored gates.
        affordable = max(1, GATE_WEIGHT_BUDGET // sum(4 * width**2 for width in channels))
        self.slots = (config.gate_tasks or affordable) if config.task_conditioning else 1
        self.fuses = False
        self.stand_in: list[Body] = []  # for the sibling; in a list, since it is not to be saved
        self.stores_gates = bool(self.gates) and (config.task_conditioning or config.lambda_rep > 0)

    def columns(self, net: Net) -> dict[str, Tensor]:
        shapes = net.tap_shapes if self.stores_gates else []
        gates = {f"gate{tap}": torch.zeros(2 * c + h * w, dtype=torch.half) for tap, (c, h, w) in enumerate(shapes)}
        return logit_columns(net) | gates

    def trained(self, net: Net) -> list[Group]:
        """Adam would shut the gates. Q stands for the difference of two matrices, so it moves twice as fast."""
        named, rate = list(self.gates.named_parameters()), self.config.gate_lr
        gates = [Group([p for name, p in named if (".Q." in name) == q], rate * (1 + q), True) for q in (False, True)]
        backbone, head = super().trained(net)
        return [backbone, head._replace(parameters=net.head.parameters()), *gates]

    def begin(self, task: Task) -> None:
        self.task = task.number
        self.gates.to(memory_format=memory_format(task.runtime.device))
        # Among one class there is nothing to learn, and a returning class must be told from the other old ones.
        self.among_current = int(task.net.current.sum()) > 1 and not task.returning
        if self.config.task_conditioning or task.number == 0:
            for gate in self.gates:
                gate.renew(task.number % self.slots)
        settings, runtime, per_image = self.settings, task.runtime, sum(map(math.prod, task.net.tap_shapes))
        rows = 2 * settings.batch_size
        if self.config.lambda_fp:
            self.noise = Noise(per_image, rows // runtime.ranks.size, runtime.device, runtime.dtype)
        if self.config.sibling_statistics == "batch" and task.net.sibling is not None:
            self.stand_in = [copy.deepcopy(task.net.sibling).train()]
        work = per_image * rows * settings.steps_for(len(task.data))
        self.fuses = should_fuse(settings.compile, work, runtime.device)

    def loss(self, net: Net, new: Batch, old: tuple[Batch, ...]) -> Step:
        config, pixels = self.config, torch.cat([batch.x for batch in (new, *old)])
        tapped = net.tapped(pixels, *self.stand_in) if config.lambda_fp else Tapped(net(pixels), [], [])
        logits, *replayed = tapped.logits.chunk(1 + len(old))
        terms = {"new": masked_ce(logits, new.y, net.current if self.among_current else net.seen)}
        if old:
            terms["logits"] = config.alpha * logit_mse(replayed[0], old[0].kept, config.fewest_logits)
            terms["labels"] = config.beta * masked_ce(replayed[0], old[0].y, net.seen)
        with fusing(self.fuses):
            watch = self._distil(tapped, new, old, net.student.rectified, terms) if config.lambda_fp else {}
        return Step(terms, remember_logits(logits, net.live, config.late_logits), watch)

    def _distil(
        self, tapped: Tapped, new: Batch, old: tuple[Batch, ...], rectified: bool, terms: dict[str, Tensor]
    ) -> dict[str, Tensor]:
        """Add the sibling's terms to `terms`; return each tap's share of open gates."""
        config, tasks = self.config, torch.cat([batch.task for batch in (new, *old)])
        parts, watch = [], {}
        for tap, (student, sibling, noise) in enumerate(zip(*tapped[1:], self.noise.like(tapped.sibling), strict=True)):
            stored = self._stored(tap, sibling, tasks, old) if self.stores_gates else None
            losses = tap_losses(student, sibling, self.factors(tap, sibling, tasks), noise, rectified, stored)
            spread = diversity(losses.openness, tasks == self.task, config.diversity == "unit")
            parts.append(torch.stack([losses.distance, spread, losses.replay]))
            watch[f"open{tap}"] = losses.openness.mean()
        distance, spread, replay = config.lambda_fp * torch.stack(parts).mean(0)
        terms["distance"] = distance
        if self.gates:
            terms |= {"diversity": config.lambda_div * spread, "gate_replay": config.lambda_rep * replay}
        return watch

    def factors(self, tap: int, sibling: Tensor, tasks: Tensor) -> Factors:
        if not self.gates:
            offset = torch.full(sibling.shape[:2], WIDE_OPEN, device=sibling.device)
            return Factors(offset, torch.zeros_like(offset), offset.new_zeros(len(sibling), *sibling.shape[2:]))
        gate = self.gates[tap]
        slots = (tasks % self.slots)[:, None] == torch.arange(len(gate.Q.weight), device=tasks.device)
        return gate(sibling, slots.float())

    def _stored(self, tap: int, sibling: Tensor, tasks: Tensor, old: tuple[Batch, ...]) -> Stored:
        rows, channels, height, width = sibling.shape
        sizes = [channels, channels, height * width]
        if old:
            offset, slope, field = old[0].kept[f"gate{tap}"].float().split(sizes, 1)
            parts = [offset, slope, *move_field(field.unflatten(1, (height, width)), old[0].moves)]
            offset, slope, field, inside = (torch.cat([torch.zeros_like(part), part]) for part in parts)
        else:
            offset, slope = (torch.zeros(rows, channels, device=tasks.device) for _ in range(2))
            field, inside = (torch.zeros(rows, height, width, device=tasks.device) for _ in range(2))
        earlier = tasks < self.task
        if not self.config.lambda_rep:
            return Stored(Factors(offset, slope, field), inside, earlier.float(), None)
        dropped = (tasks <= self.task - self.slots) & self.config.task_conditioning
        return Stored(Factors(offset, slope, field), inside, dropped.float(), (earlier & ~dropped).float())

    def finish(self, task: Task) -> None:
        chosen_late = self.feed.memory != "reservoir"  # so no step has written its logits
        if self.config.alpha and (self.config.late_logits or chosen_late):
            store_final_logits(task)
        self._store_gates(task)

    def _store_gates(self, task: Task) -> None:
        rows = np.flatnonzero(task.memory["task"].numpy() == task.number)
        if not self.stores_gates or not len(rows):
            return
        net = task.frozen_net()

        def packed(pixels: Tensor) -> Tensor:
            tasks = torch.full((len(pixels),), task.number, device=pixels.device)
            gates = [self.factors(tap, sibling, tasks) for tap, sibling in enumerate(net.sibling_taps(pixels))]
            return torch.cat([part.flatten(1) for gate in gates for part in gate], 1)

        columns = [task.memory[f"gate{tap}"] for tap in range(len(self.gates))]
        gates = task.over(packed, task.memory.images().select(rows)).split([column.shape[1] for column in columns], 1)
        for column, gate in zip(columns, gates, strict=True):
            column[torch.from_numpy(rows)] = gate.half()

    @torch.no_grad()
    def findings(self, net: Net, images: Images, task: int, last_epoch: Mapping[str, float]) -> dict[str, Any]:
        """The share of open gates: at each tap in training, and at every position of each image."""
        opened, pictures = [share for name, share in last_epoch.items() if name.startswith("open")], []
        for pixels in images.pixels() if self.gates and opened else ():
            taps, tasks = net.sibling_taps(pixels[None].to(net.mean.device)), net.mean.new_full((1,), task).long()
            gates = (self.factors(tap, sibling, tasks).logits()[0] >= 0 for tap, sibling in enumerate(taps))
            percent = [(100 * gate.float().mean(0)).round().int().tolist() for gate in gates]
            pictures.append({"image": base64.b64encode(thumbnail(pixels.numpy())).decode(), "open_percent": percent})
        return {"open_gates": opened, "gate_pictures": pictures}
