"""Handing over the current state. Only a copy without images imports torch."""

from twf.errors import SettingsError
from twf.model.state import FORMAT, PARTS, Part, State
from twf.runtime.progress import Progress
from twf.store.directory import Store


def copy_state(source: Store, state: State, target: Store, images: bool, progress: Progress) -> None:
    """All is read and checked first. `target` holds a model only once its index is committed."""
    if images:
        contents = {part: source.read_part(state, part) for part in PARTS}
    else:
        state, contents = _stripped(source, state.model_copy(deep=True), progress)
    with target.changing():
        target.refuse_unless_empty()
        files = {part: target.write_part(part, contents[part]) for part in sorted(contents)}
        target.commit([state.model_copy(update={"files": files})])


def _stripped(source: Store, state: State, progress: Progress) -> tuple[State, dict[Part, bytes]]:
    from twf.methods import METHODS
    from twf.store.contents import without_images
    from twf.store.tensors import naming_damage, pack, read_tensors

    method = state.settings["method"]
    if method in METHODS and METHODS.find(method).feed.restarts:
        raise SettingsError(
            f"{method} starts anew from its stored images in every update, so a copy without them would lose its "
            "classes; `twf export` hands it over for prediction"
        )
    with naming_damage(source):
        parts = without_images(state, read_tensors(source, state, PARTS), progress)
    return state.model_copy(update={"format": FORMAT}), {part: pack(tensors) for part, tensors in parts.items()}
