"""Whether a policy that was trained on one task can play another."""

import json
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from taxi_il.core.domain import Domain


class Transfer:
    """A domain overrides `layout`, and whatever else it knows better."""

    not_rules: tuple[str, ...] = ("step_limit", "action_noise")
    """The keys of a task file that a policy may meet with other values than it was trained on, without remark."""
    advice = ""
    """What to do about a policy that does not fit another task of the same domain."""

    def __init__(self, domain: Any) -> None:
        self.domain = domain

    def layout(self, features: str) -> Mapping[str, Any]:
        """What must stay as it is for a network with these features to play another task, by what users call it."""
        return self.domain.codec.layout()

    def rules(self) -> set[str]:
        """Each setting that bears on how to play, with its value, as a user would write it."""
        definition = self.domain.description().get("definition", {})
        return {rule_text(key, value) for key, value in definition.items() if key not in self.not_rules}

    def aligned(self, other: "Domain") -> "Domain":
        """`other`, as this task's stored policies and runs read it, where its settings leave room for that."""
        return other

    def first_difference(self, other: "Domain", features: str) -> str | None:
        """What in `other`, if anything, a network for this task with these features would misread."""
        found = other.transfer.layout(features)
        return next((aspect for aspect, needed in self.layout(features).items() if needed != found.get(aspect)), None)

    def unfamiliar_rules(self, other: "Domain") -> list[str]:
        """What a policy for this task can read in `other`, but has never had to deal with."""
        return sorted(other.transfer.rules() - self.rules()) if other.kind == self.domain.kind else []


def rule_text(key: str, value: Any) -> str:
    if value is None:
        return f"the default {key}"
    text = json.dumps(value)
    return key if value is True else f"{key} = {text}" if len(text) <= 160 else f"{key} = {text:.160}..."


def changed_keys(before: "Domain", now: "Domain") -> list[str]:
    """Those of a task's file, or for an external environment its spaces."""
    old, new = (domain.description().get("definition") or domain.description() for domain in (before, now))
    return [key for key in old | new if old.get(key) != new.get(key)]
