"""From the options that a user gives to the full settings of an update."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from twf.errors import SettingsError
from twf.methods import METHODS, Method, MethodSpec
from twf.methods.defaults import DEFAULT_METHOD, image_size_for, method_defaults
from twf.model.model import Model
from twf.nn.backbones import BackboneSpec, backbone_name, comes_pretrained, is_resnet
from twf.nn.state import restore
from twf.readouts import READOUTS, Readout
from twf.runtime.plugins import trusted
from twf.settings import DEFAULT_BACKBONE, FIXED, Options, Settings, parse


@dataclass(frozen=True)
class Recipe:
    settings: Settings
    method: type[Method]
    config: Options
    readout: type[Readout]
    readout_config: Options
    must_train: bool = False

    @property
    def values(self) -> dict[str, Any]:
        parts = (self.settings, self.config, self.readout_config)
        return {key: value for part in parts for key, value in part.model_dump(mode="json").items()}

    def fixes(self, images: int) -> bool:
        """Whether a later update of so many images is a fix."""
        return images <= self.settings.fix_images and self.readout.takes_pins and not self.must_train

    def create(self, backbone: BackboneSpec | None, weights: Path | None) -> Model:
        """A model that knows no class."""
        spec = self.settings.backbone if backbone is None or isinstance(backbone, str) else backbone
        return Model.create(self.values, self.readout, spec, weights, self.method.needs_sibling(self.config))

    def restored_method(self, model: Model) -> Method:
        """The method as the last update left it."""
        method = self.method(self.settings, self.config, model.net)
        if model.knowledge.state.updates:
            restore(method, model.knowledge.method_state)
        return method.to(model.net.mean.device).eval()


def backbone_kinds(name: str, pretrained: bool) -> tuple[str, ...]:
    return name, "resnet" if is_resnet(name) else "other", "pretrained" if pretrained else "random"


def first_recipe(
    method: MethodSpec | None,
    backbone: BackboneSpec | None,
    has_weights: bool,
    options: Mapping[str, Any],
    small_images: Callable[[], bool] = bool,
) -> Recipe:
    """`small_images` is asked only if the size depends on it."""
    method, name = method or DEFAULT_METHOD, backbone_name(DEFAULT_BACKBONE if backbone is None else backbone)
    asked = Settings.among({key: options[key] for key in ("pretrained", "effort", "image_size") if key in options})
    if has_weights and not asked.pretrained:
        raise SettingsError("`pretrained=false` contradicts the weights file")
    pretrained, kind = has_weights or (asked.pretrained and comes_pretrained(name)), METHODS.find(method)
    size = asked.image_size if "image_size" in options else image_size_for(name, asked.effort, small_images)
    defaults = method_defaults(kind, backbone_kinds(name, pretrained), asked.effort, size)
    given = {**options, "method": METHODS.name(method), "backbone": name, "pretrained": pretrained}
    return _checked(defaults, given, kind)


def later_recipe(stored: Mapping[str, Any], method: MethodSpec | None, options: Mapping[str, Any]) -> Recipe:
    """`stored` with the changes in `options`, which must leave the fixed settings alone."""
    method = trusted("method", stored["method"], method)
    refuse_change("method", stored["method"], METHODS.name(method))
    kind = METHODS.find(method)
    recipe = _checked({**stored, **_effort_changes(stored, kind, options)}, options, kind)
    earlier = {**recipe.values, **Settings.among({}).model_dump(mode="json"), **stored}  # it may predate a setting
    for key in (*FIXED, *recipe.method.fixed, *recipe.readout.fixed):
        refuse_change(key, earlier[key], recipe.values[key])
    return recipe


def _effort_changes(stored: Mapping[str, Any], method: type[Method], options: Mapping[str, Any]) -> dict[str, Any]:
    """The defaults in which the effort that is asked for differs from the model's."""
    had = Settings.among(stored)
    asked = Settings.among({"effort": options.get("effort", had.effort)})
    if had.effort == asked.effort:
        return {}
    kinds = backbone_kinds(had.backbone, had.pretrained)
    old, new = (method_defaults(method, kinds, each.effort, had.image_size) for each in (had, asked))
    return {key: value for key, value in new.items() if value != old.get(key)}


def stored_readout(stored: Mapping[str, Any], given: Any) -> type[Readout]:
    spec = trusted("readout", stored["readout"], given)
    refuse_change("readout", stored["readout"], READOUTS.name(spec))
    return READOUTS.find(spec)


def refuse_change(key: str, stored: Any, asked: Any) -> None:
    if stored != asked:
        raise SettingsError(f"this model's first update fixed {key} as {stored}; for {asked}, start a new model")


def _checked(base: Mapping[str, Any], options: Mapping[str, Any], method: type[Method]) -> Recipe:
    spec = trusted("readout", base.get("readout", "head"), options.get("readout"))
    readout = READOUTS.find(spec)
    exact = {"min_steps": 0} if "epochs" in options else {}  # whoever gives the epochs gets no more than those
    given = {**exact, **options, "readout": READOUTS.name(spec)}
    settings, config, readout_config = parse(base, given, Settings, method.Config, readout.Config)
    if readout.needs_stored_images and method.feed.memory not in ("chosen", "all"):
        raise SettingsError(
            f"`readout={settings.readout}` needs stored images of every class, which {settings.method} does not keep"
        )
    if settings.stored_quality and method.feed.memory == "reservoir":
        raise SettingsError(f"{settings.method} writes its memory on the device, so it needs `stored_quality=0`")
    if "student.logits" in readout(readout_config).blocks and method.loss is Method.loss:
        raise SettingsError(f"{settings.method} trains no head, so it needs `readout=gaussian`")
    must_train = "epochs" in options and "fix_images" not in options  # not stored, so that later updates may fix
    return Recipe(settings, method, config, readout, readout_config, must_train)
