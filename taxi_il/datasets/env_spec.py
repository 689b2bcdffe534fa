"""What a Minari dataset says of its environment. It is compared with what we have, and never made."""

import json
from dataclasses import dataclass
from typing import Any, Self

import gymnasium
from gymnasium.envs.registration import EnvSpec

from taxi_il.training.migrations import upgrade_env_spec
from taxi_il.utils.validation import plain

_ONLY_WATCHING = {"RecordEpisodeStatistics", "RecordVideo", "RenderCollection", "HumanRendering", "DataCollector"}
"""Wrappers that leave an environment's play as it is."""


@dataclass(frozen=True)
class RecordedEnv:
    id: str
    entry_point: Any
    kwargs: dict[str, Any]
    max_episode_steps: int | None
    wrappers: list[str]

    @classmethod
    def from_json(cls, text: str) -> Self:
        spec = upgrade_env_spec(json.loads(text))
        wrappers = [str(wrapper["name"]) for wrapper in spec.get("additional_wrappers") or ()]
        kwargs = dict(spec.get("kwargs") or {})
        return cls(str(spec["id"]), spec.get("entry_point"), kwargs, spec.get("max_episode_steps"), wrappers)

    @property
    def registered(self) -> EnvSpec | None:
        """Looked up as it stands, since `gymnasium.make` would import the module of an id such as `module:Env-v0`."""
        return None if ":" in self.id else gymnasium.registry.get(self.id)

    def differences_from(self, spec: EnvSpec) -> list[str]:
        """What the recorded environment had that this one has not, in words."""
        if self.id != spec.id:
            return [f"the id {self.id}"]
        found, kwargs = [], plain(spec.kwargs)
        if isinstance(spec.entry_point, str) and self.entry_point != spec.entry_point:
            found.append(f"the entry point {self.entry_point}")
        for name in sorted((self.kwargs.keys() | kwargs.keys()) - {"render_mode"}):
            if self.kwargs.get(name) != kwargs.get(name):
                found.append(f"{name}={self.kwargs[name]!r:.40}" if name in self.kwargs else f"no {name}")
        if self.max_episode_steps != spec.max_episode_steps:
            found.append(f"max_episode_steps={self.max_episode_steps}")
        recorded = [name for name in self.wrappers if name not in _ONLY_WATCHING]
        if recorded != [wrapper.name for wrapper in spec.additional_wrappers if wrapper.name not in _ONLY_WATCHING]:
            found.append(f"the wrappers {', '.join(recorded)}" if recorded else "no wrapper")
        return found
