"""What a file's user must know, in the words that both the command and the file's metadata give."""

from agents.agent import Agent
from agents.export.actions import ACTION
from agents.export.graph import CHOICE, LOG_PROBS, MEMORY, NEXT_MEMORY, NOISE
from agents.export.inputs import FEATURES, FeatureInputs, Inputs
from taxi_il.envs.external.spaces import MASK_KEY
from taxi_il.envs.row_codec import OBSERVATION_KEY

_MEANINGS = {
    OBSERVATION_KEY: "as the environment gives it",
    FEATURES: "what taxi-il's compiled code makes of the observation",
    MASK_KEY: "1 for each legal action, and 0 for the others",
    MEMORY: f"zeros when an episode begins, and then the agent's last {NEXT_MEMORY}",
    NOISE: "fresh standard normal numbers, from which the action is sampled; zeros give the greedy one",
    ACTION: "as the environment takes it",
    CHOICE: "what the network asks of the shield",
    NEXT_MEMORY: f"the {MEMORY} of the agent's next step",
    LOG_PROBS: "the log-probability of each option",
}


def meaning_of(name: str) -> str:
    """Of an input or an output."""
    return _MEANINGS[name.partition(".")[0]]


def metadata(agent: Agent, inputs: Inputs) -> dict[str, str]:
    features, needs = agent.architecture.features, []
    if isinstance(inputs, FeatureInputs):
        needs.append(
            f"You must supply the {features} features, which the file does not compute. In taxi-il they are "
            f"agent.preprocess(rows){'' if inputs.is_joint else '[0]'}, with agent = load_agent(run, env=env) and "
            "rows = torch.from_numpy(agent.codec.encode(obs)[None])."
        )
    if agent.shield:
        needs.append(
            "You must also supply the shield, which turns all agents' choices into actions that are safe together. "
            "In taxi-il it is agent.shield.actions(rows, features, choices), on tensors of [worlds, agents, ...]."
        )
    return {
        "task": agent.domain.name,
        "features": features,
        "input": FEATURES if isinstance(inputs, FeatureInputs) else OBSERVATION_KEY,
        "output": CHOICE if agent.shield else ACTION,
        "batch": "one world, with all its agents" if inputs.is_joint else "one agent whose turn it is",
        "must_supply": " ".join(needs),
    }
