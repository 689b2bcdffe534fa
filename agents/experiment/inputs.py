"""What a run takes from its inputs: a dataset of demonstrations, or the clone that it fine-tunes."""

import warnings
from pathlib import Path

from agents.config import FinetuneConfig
from agents.experiment.plan import Plan, reference_in, stored_domain
from agents.loading import read_policy
from experts.registry import experts_of
from taxi_il.demonstrations import Demonstrations
from taxi_il.domains.reference import DomainRef
from taxi_il.training.config import read_params_file
from taxi_il.training.locations import BEST, PARAMS, runs_folder, seed_run, seed_runs, trained_after
from taxi_il.utils.errors import InputError
from taxi_il.utils.invocation import command_line


def take_from_dataset(plan: Plan) -> None:
    """The domain and the expert. Where the dataset names them, the settings may repeat but not contradict them."""
    config, path = plan.config, plan.config.demonstrations
    dataset, asked = Demonstrations.open(path), plan.domain if plan.is_domain_chosen else None
    if not (recorded := dataset.domain):
        if config.is_offline and config.was_set("expert") and not config.config:
            warnings.warn("expert does nothing with demonstrations, unless you also give --dagger", stacklevel=2)
        return plan.take(config, path, asked or dataset.own_domain())
    definition = DomainRef.to(recorded).task_definition
    if asked and DomainRef.to(recorded.transfer.aligned(asked).configured()).task_definition != definition:
        raise InputError(f"{path} was recorded on {recorded.name}, which {asked.name} is not")
    if config.is_offline and config.was_set("expert") and config.expert != dataset.expert:
        source = f"the {dataset.expert} expert" if dataset.expert else "a person"
        raise InputError(
            f"{path} was recorded from {source}, not {config.expert}; "
            f"for {config.expert} to label new states, add --dagger"
        )
    return plan.take(config.changed(expert=dataset.expert) if config.is_offline else config, path, recorded)


def take_from_clone(plan: Plan) -> None:
    """The network, the way that it plays, and the domain unless another was asked for."""
    config, domain = plan.config, plan.domain
    init = config.init or runs_folder(domain.name) / "dagger"
    if not (config.init or (init / BEST).exists() or seed_runs(init)):
        if config.print_config:  # the presets then show the network that DAgger would make
            return plan.take(config.changed(init=init), "the default, which has no run yet")
        make_one = f"make one with `{command_line('bc', '--dagger', '--task', config.task)}`, or name a run"
        advice = make_one if experts_of(domain) else "name the run to start from"
        raise InputError(f"there is no DAgger run at {init}; {advice} with --init")
    clone = read_policy(init := _clone_among_runs(init, config))
    network = clone.architecture.model_dump(exclude={"is_custom"})
    for name, value in network.items():
        if (asked := config.given().get(name)) not in (None, value):
            raise InputError(f"{name} comes from {init}, which has {value}, not {asked}")
    if not reference_in(config).settings():
        reference, params = DomainRef.to(clone.trained_on), clone.path.with_name(PARAMS)
        needs = read_params_file(params).get("python_arguments", ()) if reference.env_id and params.exists() else ()
        domain = stored_domain(reference, plan.make_env, clone.path, needs)
    # Among partners a greedy clone may do better by sampling, which is left to the preset.
    sample = clone.sample or (None if config.partners or "partners" in plan.own_parts else False)
    taken = config.changed(**network, init=init, sample=sample if config.sample is None else config.sample)
    return plan.take(taken, f"the clone, {init}", clone.trained_on.transfer.aligned(domain))


def _clone_among_runs(folder: Path, config: FinetuneConfig) -> Path:
    """Of several clones, each seed takes its own. A folder that is also one run serves a single seed itself."""
    own = seed_run(folder, config.seed)
    takes_own = own.exists() and (config.seeds or not (folder / BEST).exists())
    clone, passed_over = (own, [folder]) if takes_own else (folder, seed_runs(folder))
    if newer := trained_after(clone, passed_over):
        raise InputError(
            f"{folder} holds both a single run and seeds; say which to fine-tune, "
            f"as --init {newer[0] / BEST} for the newer or --init {clone / BEST} for the older"
        )
    return clone
