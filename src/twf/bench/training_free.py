"""Methods that never change the network: their runs share one, and learn from its cached features."""

from dataclasses import dataclass, field, replace

from twf.bench.feature_cache import FeatureCache
from twf.data.images import Images
from twf.engine.checkpoint import Checkpoint
from twf.model.knowledge import Knowledge
from twf.model.model import Model
from twf.nn.passes import Features
from twf.runtime.device import Runtime
from twf.runtime.progress import SILENT, Progress
from twf.update.recipe import Recipe
from twf.update.updater import Updater


def is_training_free(recipe: Recipe) -> bool:
    """Whether features are all that a run needs of its images."""
    settings, method = recipe.settings, recipe.method
    needs_pixels = method.feed.memory != "none" or settings.stored_quality or settings.fix_images
    reads_head = "student.logits" in recipe.readout(recipe.readout_config).blocks
    return method.leaves_network(recipe.config) and not (needs_pixels or reads_head or method.feed.restarts)


@dataclass
class _SharingModel(Model):
    known: Features = field(kw_only=True)

    def fork(self) -> Model:
        """A run that fails is dropped whole, so nothing large need be copied."""
        return replace(self, knowledge=replace(self.knowledge, state=self.knowledge.state.model_copy(deep=True)))

    def features(self, runtime: Runtime, progress: Progress = SILENT, reused: bool = False) -> Features:
        return self.known


class TrainingFreeLearner:
    """Makes the updates that a `Learner` would, without their review."""

    def __init__(self, recipe: Recipe, cache: FeatureCache, progress: Progress) -> None:
        net, runtime = cache.model.net, cache.runtime
        net.head.clear()
        state = cache.model.knowledge.state.model_copy(deep=True, update={"settings": recipe.values})
        knowledge = Knowledge.unpack(state, recipe.readout, {})
        self.model: Model = _SharingModel(net, knowledge, _fast_nets={runtime.dtype: net}, known=cache.features)
        self.updater = Updater(recipe, runtime, progress, Checkpoint(None, ""), reviews=False)

    def learn(self, images: Images) -> None:
        with self.updater.runtime.own_randomness():
            self.model, _ = self.updater.run(self.model, images, None, None)
