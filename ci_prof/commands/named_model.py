"""The MODEL of `profile` and `tune`: a file, a model of the config, a bundled model or one of Hugging Face's hub."""

import dataclasses
import re
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Any, get_args

from ci_prof import files, progress, runtimes
from ci_prof.checkouts.checkout import Checkout
from ci_prof.commands.direct import FileOptions
from ci_prof.config import cases, loader, yaml_file
from ci_prof.config.models import ModelSection, ZooName
from ci_prof.config.schema import Config
from ci_prof.errors import InputError, suggest
from ci_prof.pipeline import projects
from ci_prof.pipeline.options import Options
from ci_prof.pipeline.projects import Project

_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")
# Weights and graphs that no runtime here loads. A name that ends like this is meant as a file.
_OTHER_ENDINGS = (".pt", ".pt2", ".pth", ".bin", ".ptd", ".safetensors", ".gguf", ".py", ".yaml", ".json")
_FORMS = "MODEL is a .pte, .onnx or .tflite file, a model of the config, zoo:NAME, or huggingface:NAME."


@dataclass(frozen=True)
class NamedModel:
    """The project's config has this one model, under `name`. `only` is set where MODEL named one of its cases."""

    name: str
    project: Project
    is_in_config: bool = False
    file: Path | None = None
    only: tuple[str, ...] = ()

    @property
    def section(self) -> ModelSection:
        return self.project.config.models[self.name]


def resolve(word: str, options: Options, about: FileOptions | None = None) -> NamedModel:
    """`about` describes a file. Its `dims` also serve as the `args` of a bundled model or one of the hub."""
    about, path = about or FileOptions(), Path(word)
    if _is_meant_as_file(word):
        files.checked_size(path, "model")
        return dataclasses.replace(_alone(path.stem, _file_keys(path, about), options), file=path)
    kind, _, rest = word.partition(":")
    if kind in ("zoo", "huggingface") and rest:
        return _exported(kind, rest, options, about)
    head = projects.open_head(options.config) if options.config or loader.find(Path.cwd()) else None
    if head and (found := _in_config(word, head)):
        _refuse_file_flags(about)
        return found
    if (path / "config.json").is_file():
        return _exported("huggingface", word, options, about)
    if _HUB_NAME.fullmatch(word) and not path.parent.exists():
        progress.step(f"No file or model of the config is called {word}, so it is taken from Hugging Face's hub")
        return _exported("huggingface", word, options, about)
    raise InputError(_unknown(word, head))


def _is_meant_as_file(word: str) -> bool:
    endings = tuple(ending for each in runtimes.RUNTIMES.values() for ending in each.endings)
    if word.startswith("huggingface:"):
        return False
    if word.lower().endswith(_OTHER_ENDINGS):
        raise InputError(f"{word} is no model that ci_prof can run. {_FORMS} A config goes after --config.")
    return word.lower().endswith(endings) or Path(word).is_file()


def _file_keys(path: Path, about: FileOptions) -> dict[str, Any]:
    beside = [each for each in [path.with_suffix(".ptd")] if each.is_file()]
    keys = {
        runtimes.of_file(path).key: str(path.absolute()),
        "method": about.method if about.method != "forward" else None,
        "inputs": [str(each.absolute()) for each in about.inputs],
        "data": [str(each.absolute()) for each in about.head_data or beside],
        "args": dict(about.dims),
    }
    return {key: value for key, value in keys.items() if value}


def _exported(kind: str, name: str, options: Options, about: FileOptions) -> NamedModel:
    _refuse_file_flags(dataclasses.replace(about, dims={}))
    if kind == "zoo" and name not in get_args(ZooName):
        raise InputError(f"There is no bundled model '{name}'. {suggest(name, get_args(ZooName))}")
    is_folder = kind == "huggingface" and Path(name).is_dir()
    origin = str(Path(name).resolve()) if is_folder else name
    # As the library's users export it, which is what they would ship.
    args = {"attention": "default"} if kind == "huggingface" else {}
    return _alone(Path(origin).name, {kind: origin, "args": {**args, **about.dims}}, options)


def _alone(name: str, keys: dict[str, Any], options: Options) -> NamedModel:
    """A model that no config lists. It runs on this machine, unless --target names a target of the nearest config."""
    config = loader.parse(yaml_file.dump({"models": {name: keys}}), "the command line")
    if options.config or (options.target and loader.find(Path.cwd())):
        head = projects.open_head(options.config)
        if options.target in head.config.targets:
            config = config.model_copy(update={"targets": head.config.targets})
            return NamedModel(name, dataclasses.replace(head, config=config))
    checkout = Checkout.containing(Path.cwd())
    return NamedModel(name, Project(checkout, Path.cwd() / loader.FILE_NAMES[0], config, checkout.revision()))


def _in_config(word: str, head: Project) -> NamedModel | None:
    by_id = {case.id: case.model for case in cases.expand(head.config)}
    name = word if word in head.config.models else by_id.get(word)
    if name is None:
        return None
    config: Config = head.config.model_copy(update={"models": {name: head.config.models[name]}, "pairs": ()})
    only = () if word == name else (word,)
    return NamedModel(name, dataclasses.replace(head, config=config), is_in_config=True, only=only)


def _refuse_file_flags(about: FileOptions) -> None:
    if given := about.arguments("--data"):
        raise InputError(f"{given[0]} is only for a model file, and MODEL is not one. Leave it out.")


def _unknown(word: str, head: Project | None) -> str:
    path = Path(word)
    if path.is_dir():
        return f"{word} is a folder, and has no config.json of a Hugging Face model. {_FORMS}"
    endings = {ending for each in runtimes.RUNTIMES.values() for ending in each.endings}
    nearby = [str(each) for each in path.parent.glob("*") if each.suffix in endings] if path.parent.is_dir() else []
    models = list(head.config.models) if head else []
    close = get_close_matches(word, [*models, *nearby, *(f"zoo:{name}" for name in get_args(ZooName))], n=1)
    listed = f"The config has {', '.join(models[:20])}. " if models else ""
    hint = f"Did you mean '{close[0]}'? " if close else listed
    return f"No file{' or model of the config' if head else ''} is called '{word}'. {hint}{_FORMS}"
