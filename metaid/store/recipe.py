"""The recipe of a stage file: the inputs and settings that it was made from."""

import hashlib
import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from metaid import __version__
from metaid.core.errors import InputError
from metaid.core.shard import WHOLE, Shard
from metaid.store.stage import is_stage_file, open_stage, read_shard


@dataclass(frozen=True)
class Source:
    """An input of a stage, with a digest by which it is recognised wherever it is."""

    role: str  # what the stage uses it as, such as `model`
    path: str
    digest: str

    @classmethod
    def of(cls, role: str, path: Path) -> Source:
        """Take the digest of a stage file's recipe, or of the contents of a model or any other file or folder."""
        recipe = read_recipe(path) if is_stage_file(path) else None
        digest = recipe.digest if recipe and recipe.kind != "model" else _digest_contents(path)
        return cls(role, str(path.absolute()), digest)


@dataclass(frozen=True)
class Recipe:
    """Everything that a stage file's contents depend on."""

    kind: str
    parameters: Mapping[str, Any]
    sources: Sequence[Source]
    shard: Shard = WHOLE  # left out of the digest, so that all shards have the digest of the whole
    metaid_version: str = __version__

    def __post_init__(self) -> None:
        if not 1 <= self.shard[0] <= self.shard[1]:
            raise ValueError(f"shard is {self.shard}, but must be (I, N) with I from 1 to N")

    @property
    def digest(self) -> str:
        """A hash that is equal for recipes that give the same contents, wherever their sources are."""
        sources = [(source.role, source.digest) for source in self.sources]
        text = json.dumps([self.kind, self.metaid_version, self.parameters, sources], sort_keys=True)
        return hashlib.sha256(text.encode()).hexdigest()

    def source(self, role: str) -> Source | None:
        """The first source with this role, if there is any."""
        return next((source for source in self.sources if source.role == role), None)


def read_recipe(path: Path, *kinds: str) -> Recipe:
    """Read the recipe of a stage file, which must be of one of the `kinds` if any are given."""
    with open_stage(path, *kinds) as file:
        sources = [Source(**source) for source in json.loads(file.attrs["sources"])]
        parameters = json.loads(file.attrs["parameters"])
        return Recipe(file.attrs["kind"], parameters, sources, read_shard(file), file.attrs["metaid_version"])


def follows(path: Path, recipe: Recipe) -> bool:
    """Whether a file is a stage file that was made by this recipe, and is the same shard."""
    try:
        found = read_recipe(path)
    except InputError:
        return False
    return (found.digest, found.shard) == (recipe.digest, tuple(recipe.shard))


def _digest_contents(path: Path) -> str:
    """Hash the contents of a file, or the names and contents of all files in a folder."""
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    digest = hashlib.sha256()
    for file in sorted(path.rglob("*")) if path.is_dir() else [path]:
        if file.is_file():
            with file.open("rb") as stream:
                digest.update(os.fsencode(file.relative_to(path)) + hashlib.file_digest(stream, "sha256").digest())
    return digest.hexdigest()
