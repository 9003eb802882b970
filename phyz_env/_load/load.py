"""Finds a model and has MuJoCo compile it."""

import copy
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from types import SimpleNamespace
from typing import Any, TypeAlias

import gymnasium
import mujoco

from phyz_env._assets import MODELS
from phyz_env._checks import suggestion
from phyz_env._load.edits import ModelEdits
from phyz_env._load.encodings import stand_ins
from phyz_env._load.messages import mujoco_warnings
from phyz_env._load.unsupported import check_supported
from phyz_env._load.urdf.document import is_urdf
from phyz_env._load.urdf.spec import collision_spec
from phyz_env._migrations import model_fields
from phyz_env._physics.links import urdf_links
from phyz_env._physics.model import Model
from phyz_env._text import decoded

GYMNASIUM_MODELS = Path(gymnasium.__file__).parent / "envs" / "mujoco" / "assets"
NO_EDITS = ModelEdits()
_TEXT_PATH = Path("robot.xacro")  # where XML text is taken to lie


@dataclass(frozen=True, eq=False)
class CompiledModel:
    """A copy of a model that was not given as a file. Unlike an `MjSpec`, this can be copied and pickled."""

    compiled: Any  # an MjModel, with the edits
    name: str
    edits: ModelEdits
    urdf: tuple[str, Path] | None = None  # its text, and the file from which its meshes are found

    def __str__(self) -> str:
        return self.name

    def __deepcopy__(self, memo: Any) -> "CompiledModel":
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle holds the fields alone, and so names no private class. `resolve_model` converts them back."""
        return SimpleNamespace, (), vars(self) | {"edits": asdict(self.edits)}


Source: TypeAlias = Path | CompiledModel
GivenModel: TypeAlias = str | os.PathLike[str] | mujoco.MjModel | mujoco.MjSpec | CompiledModel


def model_names() -> list[str]:
    return sorted(path.stem for path in MODELS.glob("*.xml"))


def is_binary(path: Path) -> bool:
    return path.suffix.lower() == ".mjb"


def find_model(name: str | os.PathLike[str], *, gymnasium_first: bool = False) -> Path:
    """Finds a file by its path, a built-in model by its name, or one of Gymnasium's by its file name."""
    if not isinstance(name, str | os.PathLike):
        raise TypeError(
            f"a model must be a path or a name, XML text, an MjModel or an MjSpec, got {type(name).__name__}"
        )
    text = os.fspath(name)
    candidates = [Path(os.path.expanduser(text))]
    if isinstance(name, str) and not text.startswith((".", "~")):
        candidates += [MODELS / f"{text}.xml", MODELS / text]
        candidates.insert(0 if gymnasium_first else len(candidates), GYMNASIUM_MODELS / text)
    for path in candidates:
        if os.path.isfile(path):
            return path
    if os.path.isdir(candidates[0]):
        raise IsADirectoryError(f"the model {text!r} is a folder; name the XML file inside it")
    raise FileNotFoundError(f"there is no model file {text!r}{suggestion(text, model_names(), 'the built-in models')}")


def is_xml(model: Any) -> bool:
    return isinstance(model, str) and model.lstrip("\ufeff \t\r\n").startswith("<")


def resolve_model(model: GivenModel, edits: ModelEdits = NO_EDITS, *, gymnasium_first: bool = False) -> Source:
    """The text file that `model` names, or else a compiled copy of it."""
    if isinstance(model, SimpleNamespace) and hasattr(model, "compiled"):  # An unpickled CompiledModel.
        fields = model_fields(model)
        model = _corrected(CompiledModel(edits=ModelEdits(**fields.pop("edits")), **fields))
    if isinstance(model, mujoco.MjModel):
        model = CompiledModel(copy.copy(model), "the MjModel", NO_EDITS)
    if isinstance(model, CompiledModel):
        if edits != model.edits:
            raise ValueError(
                f"{model} is already compiled; give a file, XML or an MjSpec to change floating_base, ground "
                "or self_collision, or to add motors or servos"
            )
        return model
    if isinstance(model, mujoco.MjSpec):
        with _compiling("the MjSpec") as changes:
            return CompiledModel(edits.compile(model.copy(), changes), "the MjSpec", edits)
    if isinstance(model, str) and is_xml(model):
        text, path = model.lstrip("\ufeff"), _TEXT_PATH.absolute()
        with _compiling("the XML string") as changes:
            compiled = _compile_text(text.encode(), path, edits, changes)
        return CompiledModel(compiled, "the XML string", edits, (text, path) if is_urdf(text) else None)
    path = find_model(model, gymnasium_first=gymnasium_first)
    if is_binary(path):
        with _compiling(str(path)):
            saved = CompiledModel(mujoco.MjModel.from_binary_path(str(path)), str(path), NO_EDITS)
        return resolve_model(saved, edits)
    return path


def _corrected(model: CompiledModel) -> CompiledModel:
    """Reads the text of a URDF again, if it was pickled with a model that has no record of its links."""
    if model.urdf is None or urdf_links(model.compiled):
        return model
    text, path = model.urdf
    try:
        with _compiling(model.name, quietly=True) as changes:
            return replace(model, compiled=_compile_text(text.encode(), path, model.edits, changes))
    except (OSError, ValueError) as error:  # The pickle has its meshes, and this machine may not.
        warnings.warn(f"the pickled env keeps its URDF as an earlier release read it: {error}", stacklevel=1)
        return model


def compile_model(source: Source, edits: ModelEdits = NO_EDITS) -> Any:
    """Gives a new `MjModel`, which the caller may change."""
    if isinstance(source, CompiledModel):
        return copy.copy(source.compiled)
    with _compiling(str(source), quietly=source.parent == GYMNASIUM_MODELS) as changes:
        return _compile_text(source.read_bytes(), source.absolute(), edits, changes)


def read_urdf(urdf: str | os.PathLike[str]) -> mujoco.MjSpec:
    """Reads a URDF file or its text as an env does, into an `MjSpec` that you can edit and then give to an env.

    `mujoco.MjSpec.from_file` would use MuJoCo's own importer, which refuses or misreads many published robots.
    """
    path = _TEXT_PATH.absolute() if is_xml(urdf) else find_model(urdf).absolute()
    text, name = (str(urdf), "the XML string") if is_xml(urdf) else (decoded(path.read_bytes()), str(urdf))
    if not is_urdf(text):
        raise ValueError(f"{name} is not a URDF, whose root element is <robot>")
    with _compiling(name) as changes:
        return collision_spec(text, path, changes)


def spec_of(model: GivenModel) -> mujoco.MjSpec:
    """A new `MjSpec` of a model in any form but an `MjModel`."""
    if isinstance(model, mujoco.MjSpec):
        return model.copy()
    if not isinstance(model, str | os.PathLike):
        raise TypeError(f"a model to edit must be a path or a name, XML text or an MjSpec, got {type(model).__name__}")
    if is_urdf(text := str(model) if is_xml(model) else decoded(find_model(model).read_bytes())):
        return read_urdf(model)
    return (
        mujoco.MjSpec.from_string(text) if is_xml(model) else mujoco.MjSpec.from_file(str(find_model(model).absolute()))
    )


def urdf_of(source: Source) -> tuple[str, Path] | None:
    """The text and the path of a model that was given as URDF."""
    if isinstance(source, CompiledModel):
        return source.urdf
    text = decoded(source.read_bytes())
    return (text, source.absolute()) if is_urdf(text) else None


def load_model(source: Source, edits: ModelEdits = NO_EDITS) -> Model:
    compiled = compile_model(source, edits)
    check_supported(compiled, str(source))
    return Model(compiled)


@contextmanager
def _compiling(name: str, *, quietly: bool = False) -> Iterator[list[str]]:
    """Adds the model's name to errors. Warns of MuJoCo's messages, and once of all changes in the list it gives."""
    changes: list[str] = []
    with mujoco_warnings() as messages:
        try:
            yield changes
        except (ValueError, RecursionError, mujoco.FatalError) as error:
            cause = " ".join([*messages, *str(error).split()]).replace(f"{name}.xml", name)  # see _compile_text
            raise ValueError(f"cannot compile {name}: {cause}") from None
    if changes:
        messages.append(f"phyz-env {'; '.join(changes)}")
    for message in [] if quietly else dict.fromkeys(messages):
        warnings.warn(f"{name}: {message}", stacklevel=4)


def _compile_text(data: bytes, path: Path, edits: ModelEdits, changes: list[str]) -> Any:
    """Compiles the contents of a file at `path`, which need not exist."""
    text = decoded(data)
    if is_urdf(text):
        return edits.compile(collision_spec(text, path, changes), changes)
    files = stand_ins(data, path.parent)
    stand_in = f"{path}.xml"  # MuJoCo picks its parser by the suffix.
    files[stand_in] = text.encode()
    if edits == NO_EDITS:
        return mujoco.MjModel.from_xml_path(stand_in, files)
    return edits.compile(mujoco.MjSpec.from_file(stand_in, include=files, assets=files), changes)
