"""The kernels that reset and step a world, around a domain's own functions."""

from functools import cache
from typing import Any, NamedTuple

from taxi_il.sim.kernels import Kernel, compiled
from taxi_il.sim.records import Array, Rules, World
from taxi_il.sim.streams import draw_below


class Dynamics(NamedTuple):
    """A domain's compiled functions. Each takes the rules and one world, and then what is shown here."""

    start: Any
    advance: Any
    """Actions, [agents], and a `Result` to fill. Returns whether the episode has ended, and the outcome's code."""
    observe: Any
    """Rows to fill, [agents, entries]."""
    mark_acting: Any
    """The rows just written, and flags to fill, [agents]: whose next action counts."""
    reveal: Any = None
    """The rows of the hidden state to fill, if there is one."""
    per_agent: bool = False
    """If so, the last three run in a kernel over agents. Each takes an agent's number and that agent's row, and leaves
    the world as it is. `mark_acting` then returns the flag."""


class Result(NamedTuple):
    """What a step brings each agent of one world."""

    reward: Array
    shaped_reward: Array
    terminated: Array
    truncated: Array


class Outputs(NamedTuple):
    """All the tensors of a `Step`, as a kernel takes them."""

    obs: Array
    reward: Array
    terminated: Array
    truncated: Array
    final_obs: Array
    alive: Array
    ended: Array
    outcome: Array
    shaped_reward: Array
    state: Array
    final_state: Array


@compiled
def rules_of(variants: Array, world: World) -> Rules:
    # A literal 0 lets the compiler fold in the rules of a specialised kernel.
    return variants[world.variant if len(variants) > 1 else 0]


class Kernels(NamedTuple):
    """Only dynamics that are `per_agent` need the last two, since their first two write no row and restart no world."""

    reset: Kernel
    step: Kernel
    show_agent: Kernel
    restart_ended: Kernel


@cache
def kernels_of(dynamics: Dynamics) -> Kernels:
    # Numba compiles in the functions that a closure holds, but not those inside a tuple. It drops the branches that
    # a closure's flags rule out.
    start, advance, observe, mark_acting, reveal, per_agent = dynamics
    has_state = reveal is not None

    @compiled
    def restart(variants: Array, world: World) -> None:
        world.variant = draw_below(world, len(variants)) if len(variants) > 1 else 0
        world.steps = 0
        start(rules_of(variants, world), world)

    @compiled
    def show(index: int, rules: Rules, world: World, out: Outputs) -> None:
        if not per_agent:
            observe(rules, world, out.obs[index])
            mark_acting(rules, world, out.obs[index], out.alive[index])
            if has_state:
                reveal(rules, world, out.state[index])

    @compiled
    def reset_world(index: int, variants: Array, worlds: Array, out: Outputs) -> None:
        restart(variants, worlds[index])
        out.ended[index] = False
        show(index, rules_of(variants, worlds[index]), worlds[index], out)

    @compiled
    def step_world(index: int, variants: Array, worlds: Array, out: Outputs, actions: Array, restarts: bool) -> None:
        if not restarts and out.ended[index]:
            return
        world = worlds[index]
        rules = rules_of(variants, world)
        world.steps += 1
        result = Result(out.reward[index], out.shaped_reward[index], out.terminated[index], out.truncated[index])
        ended, outcome = advance(rules, world, actions[index], result)
        out.ended[index], out.outcome[index] = ended, outcome
        if per_agent:
            return
        if ended:
            observe(rules, world, out.final_obs[index])
            if has_state:
                reveal(rules, world, out.final_state[index])
            if restarts:
                restart(variants, world)
        show(index, rules_of(variants, world), world, out)

    @compiled
    def show_agent(index: int, agent: int, variants: Array, worlds: Array, out: Outputs, restarted: bool) -> None:
        """After a step, for every world. After `restart_ended`, for the worlds that it has `restarted`."""
        if restarted and not out.ended[index]:
            return
        world, row = worlds[index], out.obs[index, agent]
        rules, is_final = rules_of(variants, world), out.ended[index] and not restarted
        observe(rules, world, agent, row)
        out.alive[index, agent] = mark_acting(rules, world, agent, row)
        for entry in range(len(row) if is_final else 0):
            out.final_obs[index, agent, entry] = row[entry]
        if has_state:
            reveal(rules, world, agent, out.state[index, agent])
            for entry in range(out.state.shape[2] if is_final else 0):
                out.final_state[index, agent, entry] = out.state[index, agent, entry]

    @compiled
    def restart_ended(index: int, variants: Array, worlds: Array, out: Outputs) -> None:
        if out.ended[index]:
            restart(variants, worlds[index])

    return Kernels(Kernel(reset_world), Kernel(step_world), Kernel(show_agent), Kernel(restart_ended))


@compiled
def find_illegal(
    index: int, out: Outputs, actions: Array, num_actions: int, has_masks: bool, restarts: bool, culprit: Array
) -> None:
    """Notes a seat, counted through the batch, whose action is out of range, or counts but is not in the mask that ends
    its row. It gets a legal one instead, since the rules check no index."""
    _, agents, entries = out.obs.shape
    for agent in range(agents if restarts or not out.ended[index] else 0):
        action, row, is_masked = actions[index, agent], out.obs[index, agent], has_masks and out.alive[index, agent]
        if action < 0 or action >= num_actions or (is_masked and not row[entries - num_actions + action]):
            culprit[0], actions[index, agent] = index * agents + agent, 0
            for other in range(num_actions if is_masked else 0):
                if row[entries - num_actions + other]:
                    actions[index, agent] = other


FIND_ILLEGAL = Kernel(find_illegal)
