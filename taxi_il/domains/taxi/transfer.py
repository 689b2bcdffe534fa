"""Which taxi tasks a policy can play, besides its own."""

from collections.abc import Mapping
from typing import Any

from taxi_il.core.transfer import Transfer, rule_text
from taxi_il.domains.taxi.features.preprocessors import CROPPED_FEATURES
from taxi_il.domains.taxi.world.observations import image_shape, observation_fields
from taxi_il.domains.taxi.world.tasks import Task

_WORLD_RULES = ("pickup_order", "dropoff_order")
_TAXI_RULES = (
    *("max_fuel", "max_capacity", "max_steps", "can_collide", "has_engine_control", "stochastic_actions"),
    *("passenger_fumble", "specify_passenger_pickup", "specify_passenger_dropoff"),
)


class TaxiTransfer(Transfer):
    advice = "; only a `routes` policy carries over, or a `fleet` one"

    def layout(self, features: str) -> Mapping[str, Any]:
        if features in ("routes", "fuel", "fleet"):
            return {"kind of environment": self.domain.kind}
        options = self.domain.task.variants[0]
        if features == "dispatch":  # it learns where and when people call
            return {
                "kind of environment": self.domain.kind,
                "map": options.domain_map,
                "demand": bool(options.demand),
                "step_limit, the length of its day": options.step_limit,
            }
        layout = {
            "kind of environment": self.domain.kind,
            "map": [variant.domain_map for variant in self.domain.task.variants],
            "observations": observation_fields(options, 0),
            "actions": options.action_names(0),
        }
        if features in CROPPED_FEATURES:
            layout["field_of_view"] = {taxi.field_of_view for taxi in options.taxis}
        if features == "pixels":  # an image has room for any number of passengers, and a view for any map
            del layout["observations"], layout["map"]
            layout["image size"] = image_shape(options, 0)
        return layout

    def rules(self) -> set[str]:
        """Only those that are on, since play that keeps to a rule is still sound without it."""
        values = []
        for options in self.domain.task.variants:
            values += [(name, getattr(options, name)) for name in _WORLD_RULES]
            values += [(name, getattr(taxi, name)) for taxi in options.taxis for name in _TAXI_RULES]
            values += [("drop-offs", not options.pickup_only), ("other taxis", options.num_taxis > 1)]
        return {rule_text(name, value) for name, value in values if value}

    def unfamiliar_rules(self, other: Any) -> list[str]:
        demand = other.task.options.demand if other.kind == self.domain.kind else None
        return super().unfamiliar_rules(other) + ["this demand"] * (
            demand not in (None, self.domain.task.options.demand)
        )

    def aligned(self, other: Any) -> Any:
        task = self.domain.task
        if other.kind != self.domain.kind or other.task.has_images:
            return other
        definition = other.definition()
        if task.stored_with_idle_view:
            definition.pop("observation_type", None)
        elif task.has_view and other.true_state and not other.task.has_view:
            # Symbolic observations are the same with any view, and multi-taxi's environments forget theirs.
            definition |= {"observation_type": "symbolic", "field_of_view": task.options.taxis[0].field_of_view}
        else:
            return other
        return type(other)(Task.from_definition(other.name, definition), other.backend, other.workers, other.starts)
