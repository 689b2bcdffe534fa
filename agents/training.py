"""Builds a learner for a planned run, and hands it to the training loop."""

import logging
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import nn

from agents.agent import Agent
from agents.algorithms.bc import OfflineLearner
from agents.algorithms.dagger import ImitationLearner
from agents.algorithms.dataset_samples import DatasetSamples
from agents.algorithms.finetuning import FinetuneSelection
from agents.algorithms.learner import RolloutLearner
from agents.algorithms.partnered import OwnTurnsEstimator, PartneredBatch
from agents.algorithms.ppo import PpoLearner
from agents.config import FinetuneConfig, ImitationConfig, PpoConfig
from agents.evaluation.policies import PolicySpec
from agents.experiment.footprint import check_rollout_fits, check_training_fits
from agents.experiment.partners import gather_partners
from agents.experiment.plan import Plan
from agents.experiment.planning import plan_experiments
from agents.experiment.varied import varied_networks
from agents.loading import load_agent, read_policy
from agents.networks.actor_critic import Architecture
from agents.networks.reuse import in_rollout
from agents.registry import tuning_for
from experts.registry import experts_of, make_expert
from taxi_il.core.policy import FunctionPolicy, Policy
from taxi_il.domains.reference import EnvFactory
from taxi_il.evaluation.episodes import evaluate, validation_measures
from taxi_il.evaluation.partners import Pool, seated
from taxi_il.sim.kernels import kernel_device
from taxi_il.training.cluster import Cluster
from taxi_il.training.config import TrainingConfig
from taxi_il.training.locations import BEST
from taxi_il.training.loop import Callback, TrainingLoop, Validation
from taxi_il.training.run_folder import RunFolder, has_checkpoint
from taxi_il.training.seeds import Purpose, seed_for
from taxi_il.training.selection import Selection
from taxi_il.utils.errors import InputError
from taxi_il.utils.hardware import cpu_threads, keep_freed_memory, resolve_device

log = logging.getLogger("taxi_il")


def train(
    config: TrainingConfig,
    *,
    make_env: EnvFactory | None = None,
    network: nn.Module | None = None,
    expert: Callable[[Any], Any] | None = None,
    partners: Sequence[PolicySpec] | PolicySpec = (),
    callback: Callback | None = None,
) -> Path:
    """Run BC, DAgger or PPO, as the type of `config` says, and return the folder to give `load_agent`.

    `make_env` makes environments to use instead of the config's task or id. `network` is your own module, with
    `actor` and `critic` submodules. `expert` is any callable from an observation to an action. `partners`
    join the config's own, and may also be agents, or functions from a dict of observations to a dict of actions.
    `callback` gets each row of metrics, and stops the run by returning True; of several seeds, the next then starts.
    """
    if callback is not None and not callable(callback):
        raise InputError(f"callback should be a function that takes a row of metrics, not {callback!r:.60}")
    if not isinstance(config, ImitationConfig | PpoConfig):
        raise InputError(f"config should be an ImitationConfig, a PpoConfig or a FinetuneConfig, not {config!r:.60}")
    if expert is not None and not isinstance(config, ImitationConfig):
        raise InputError("only an ImitationConfig takes an expert")
    config, given = _with_partners(config, partners)
    if network is not None and len(config.seeds) > 1:
        raise InputError("one network cannot start several seeds; call train once for each")
    device = resolve_device(config.device)
    cluster = Cluster.join(device)
    parts = {"network": network, "expert": expert, "partners": given or None}
    own_parts = tuple(name for name, part in parts.items() if part is not None)
    plans = plan_experiments(config, make_env, own_parts)
    folder = plans[0].out.parent if len(plans) > 1 else plans[0].out
    if config.print_config:
        print(*plans, sep="\n\n")
        return folder
    cluster.gather(None)  # all have seen that the folders are free before the leader fills one
    queued = [] if config.resume else [RunFolder(later.out, later.config) for later in plans[1:]]
    for plan in plans:
        with cpu_threads(plan.config.threads):
            _run(plan, device, cluster, network, expert, given, queued, callback)
        queued = []
    return folder


def build_learner(
    plan: Plan, device: torch.device, cluster: Cluster, network: nn.Module | None = None, expert: Any = None
) -> RolloutLearner:
    config, domain = plan.config, plan.domain
    check_rollout_fits(domain, config, device, cluster)
    teacher = _teacher(plan, device, expert) if isinstance(config, ImitationConfig) else None
    agent = _starting_agent(plan, device, cluster, network)
    return _learner_for(agent, plan, cluster, teacher)


def _learner_for(
    agent: Agent, plan: Plan, cluster: Cluster, teacher: Policy | None = None, pool: Pool | None = None
) -> RolloutLearner:
    config, domain, device = plan.config, plan.domain, agent.device
    num_envs = cluster.share(config.num_envs, "num_envs")
    played = domain if config.action_noise is None else domain.with_action_noise(config.action_noise)
    env = played.training_batch(num_envs, device, seed_for(Purpose.TRAINING, config.seed), cluster.rank * num_envs)
    with ExitStack() as on_failure:
        on_failure.enter_context(closing(env))
        learner: RolloutLearner
        if isinstance(config, ImitationConfig):
            assert teacher is not None
            dataset = DatasetSamples(agent, config, cluster) if config.demonstrations else None
            learner = ImitationLearner(agent, env, teacher, config, cluster, dataset)
        elif pool:
            seed, one_row = (
                seed_for(Purpose.PARTNERS, config.seed, 0, cluster.rank),
                tuning_for(domain, config).trains_on_one_row,
            )
            env = PartneredBatch(env, pool, agent, one_row, seed)
            learner = PpoLearner(agent, env, config.changed(cuda_graphs=False), cluster)
            if domain.traits.takes_turns:
                learner.estimate = OwnTurnsEstimator(agent, learner.rollout, config, cluster)
        else:
            learner = PpoLearner(agent, env, config, cluster)
        check_training_fits(agent, env.latest.obs, config, cluster)
        on_failure.pop_all()
    return learner


def _run(
    plan: Plan,
    device: torch.device,
    cluster: Cluster,
    network: nn.Module | None,
    expert: Any,
    partners: Sequence[Any],
    queued: Sequence[RunFolder],
    callback: Callback | None,
) -> None:
    config, domain, out = plan.config, plan.domain, plan.out
    if cluster.leads and domain.traits.is_simulated and kernel_device(device) != device:
        log.warning("Learning on the GPU over the CPU simulator; the `cuda` extra moves the simulator there too.")
    seed = seed_for(Purpose.VALIDATION, config.seed)
    pool, inputs = None, {}
    with ExitStack() as stack:
        learner: OfflineLearner | RolloutLearner
        if isinstance(config, ImitationConfig) and config.is_offline:
            if expert is not None:
                raise InputError("cloning demonstrations asks no expert; for it to label new states, set dagger=True")
            agent = _starting_agent(plan, device, cluster, network)
            learner = OfflineLearner(agent, config, cluster)
        elif config.has_partners:
            check_rollout_fits(domain, config, device, cluster)
            agent, build = (
                _starting_agent(plan, device, cluster, network),
                partial(build_learner, device=device, cluster=cluster),
            )
            pool, inputs["partners"] = gather_partners(
                plan, agent, partners, partial(varied_networks, plan, agent, cluster, build)
            )
            learner = _learner_for(agent, plan, cluster, pool=pool)
            stack.enter_context(closing(learner.env))
        else:
            learner = build_learner(plan, device, cluster, network, expert)
            stack.enter_context(closing(learner.env))
        if cluster.leads:
            log.info(f"Training {out} on {domain.name} with {config.features} features, on {device.type}.")

        def validate() -> Validation:
            with in_rollout(learner.model):
                episodes = evaluate(seated(learner.agent, pool), domain, config.eval_episodes, seed, device)
            return Validation(episodes.metrics(domain), torch.from_numpy(episodes.scores(domain)).double())

        selection = _selection(plan, learner, pool)
        progress = TrainingLoop(learner, validate, selection, config, out, cluster, callback, inputs).run(queued)
    if cluster.leads:
        log.info(f"Trained for {progress.steps:,} steps in {progress.seconds:.0f} s.")
        log.info(selection.summary(out / BEST))


def _with_partners(config: TrainingConfig, partners: Any) -> tuple[TrainingConfig, list[Any]]:
    """Names go into the config, which a run stores. Returns it, and the partners that no file can hold."""
    specs = list(partners) if isinstance(partners, list | tuple) else [partners]
    if specs and not isinstance(config, PpoConfig):
        raise InputError("only a PpoConfig or a FinetuneConfig takes partners")
    names = [spec for spec in specs if not callable(spec)]
    with_names = config.changed(partners=[*getattr(config, "partners", ()), *names]) if names else config
    return with_names, [spec for spec in specs if callable(spec)]


def _selection(plan: Plan, learner: OfflineLearner | RolloutLearner, pool: Pool | None) -> Selection:
    if isinstance(learner, OfflineLearner) and learner.held_out:
        return Selection({"held_out_loss": -1})
    if isinstance(plan.config, FinetuneConfig):
        clone = _clone_to_load(plan)
        return FinetuneSelection(learner.agent, read_policy(clone).weights if clone else None, plan.config, pool)
    return Selection(validation_measures(plan.domain))


def _clone_to_load(plan: Plan) -> Path | None:
    """A resumed run has all it needs in its own checkpoint, even if the clone is gone."""
    config = plan.config
    is_resumed = config.resume and has_checkpoint(plan.out)
    return config.init if isinstance(config, FinetuneConfig) and not is_resumed else None


def _teacher(plan: Plan, device: torch.device, expert: Any) -> Policy:
    domain = plan.domain
    if expert is not None:
        return expert if isinstance(expert, Policy) else FunctionPolicy(domain.codec.for_teacher(), expert)
    name = plan.config.expert if plan.config.was_set("expert") else next(iter(experts_of(domain)), "")
    return make_expert(domain, name, device)


def _starting_agent(plan: Plan, device: torch.device, cluster: Cluster, network: nn.Module | None) -> Agent:
    config = plan.config
    keep_freed_memory()
    torch.manual_seed(seed_for(Purpose.WEIGHTS, config.seed))
    if clone := _clone_to_load(plan):
        agent = load_agent(clone, plan.domain, device, network, sample=config.sample)
        agent.model.start_critic_from_actor()
        return agent
    settings = config.model_dump(include=set(Architecture.model_fields))
    agent = Agent(plan.domain, Architecture(**settings, is_custom=network is not None), device, network)
    agent.sample = config.sample
    if network is not None:  # a user's module was initialised by each process on its own
        agent.model.load_state_dict(cluster.gather(agent.model.state_dict())[0])
    return agent
