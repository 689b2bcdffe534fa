"""Finds a run's tuned settings in `agents/presets/`, and remembers where each is written."""

import tomllib
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from importlib.resources import files
from typing import Any, NamedTuple

import torch

from agents.experiment.tuning import Settings
from agents.registry import tuning_for
from experts.registry import baseline_of
from taxi_il.core.domain import SIMULATOR, Domain
from taxi_il.sim.kernels import has_cuda_kernels
from taxi_il.training.config import TrainingConfig

_FOR_OTHER_DOMAINS = "compiled.toml"
_HOLDOUT = 0.1
_FEWEST_EVALUATIONS = 8
"""After the one at the start, so that a run has a curve to show."""


class Preset(NamedTuple):
    file: str
    table: dict[str, Any]


class Tuned(Settings):
    """Settings, with the source of each."""

    def __init__(self) -> None:
        self.sources: dict[str, str] = {}

    def take(self, settings: Mapping[str, Any], source: str) -> None:
        self.update(settings)
        self.sources.update(dict.fromkeys(settings, source))

    def adjust(self, settings: Mapping[str, Any], how: str) -> None:
        for name, value in settings.items():
            if value != self.get(name):
                self.take({name: value}, f"{self.sources.get(name, 'the default')}, {how}")


def tuned_settings(domain: Domain, config: TrainingConfig, also: Sequence[str] = ()) -> Tuned:
    """What suits this task, for the settings that `config` leaves out. `also` names more sections of its preset."""
    tuning, tuned = tuning_for(domain, config), Tuned()
    device = config.preset_for or _simulating_device(domain, config)
    own = getattr(domain, "tuned", {}).get(config.trainer, {})
    preset = _first_that_fits(domain.kind, tuning.facts(), config.features)
    features = config.features or own.get("features") or _features_of(preset) or domain.features.default
    tuned.take({"features": features}, "the domain")
    if hasattr(config, "expert") and (baseline := baseline_of(domain)):
        tuned.take({"expert": baseline}, "the domain")
    if getattr(config, "is_offline", False):
        tuned.take({"holdout": _HOLDOUT}, "the default")
    sections = *tuning.sections(features), *also
    for name in reversed(list(_lineage(preset))):
        file, table = _presets()[name]
        shared = {key: value for key, value in table.items() if key != "extends" and not isinstance(value, dict)}
        tuned.take(shared, f"agents/presets/{file} [{name}]")
        for section in sections:
            tuned.take(table.get(section, {}), f"agents/presets/{file} [{name}.{section}]")
        for section in sections:
            tuned.take(table.get(device, {}).get(section, {}), f"agents/presets/{file} [{name}.{device}.{section}]")
    tuned.take(own, f"{type(domain).__name__}.tuned")
    tuned.adjust(tuning.scaled(tuned), "scaled to this task")
    run = config.with_defaults(tuned)
    if not config.was_set("eval_every") and run.eval_every > (often := max(run.n_timesteps // _FEWEST_EVALUATIONS, 1)):
        tuned.take({"eval_every": often}, "an eighth of n_timesteps")
    return tuned


def _simulating_device(domain: Domain, config: TrainingConfig) -> str:
    """Large batches pay only if the worlds are on the GPU too."""
    has_gpu = config.device != "cpu" and torch.cuda.is_available() and has_cuda_kernels()
    return "cuda" if has_gpu and domain.traits.is_simulated and config.backend == SIMULATOR else "cpu"


@cache
def _presets() -> dict[str, Preset]:
    """Each file's in their order. Names are unique, so a preset may extend one in another file."""
    return {
        name: Preset(file.name, table)
        for file in files("agents.presets").iterdir()
        if file.name.endswith(".toml")
        for name, table in tomllib.loads(file.read_text(encoding="utf-8")).items()
    }


def _first_that_fits(kind: str, facts: Mapping[str, object], features: str | None) -> str:
    def fits(name: str) -> bool:
        conditions = _presets()[name].table.get("when", {}).items()
        holds = all(facts[fact] in (wanted if isinstance(wanted, list) else [wanted]) for fact, wanted in conditions)
        return holds and (not features or _features_of(name) in (None, features))

    file = f"{kind}.toml" if any(own.file == f"{kind}.toml" for own in _presets().values()) else _FOR_OTHER_DOMAINS
    return next(name for name, preset in _presets().items() if preset.file == file and fits(name))


def _lineage(name: str | None) -> Iterator[str]:
    """A preset, its parent, and so on."""
    while name:
        yield name
        name = _presets()[name].table.get("extends")


def _features_of(preset: str) -> str | None:
    return next(filter(None, (_presets()[name].table.get("features") for name in _lineage(preset))), None)
