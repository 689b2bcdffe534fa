"""Converts a policy with torch's exporter, checks it in ONNX Runtime, and only then writes it."""

import logging
import warnings
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from textwrap import fill
from typing import Any

import torch
from torch import nn

from agents.export.check import Agreement, Arrays, Check
from agents.export.config import ExportConfig
from agents.export.description import meaning_of, metadata
from agents.export.graph import PolicyGraph
from agents.export.inputs import inputs_for
from agents.loading import load_agent
from taxi_il.domains.reference import DomainRef, EnvFactory
from taxi_il.evaluation.wording import counted
from taxi_il.reports.table import aligned
from taxi_il.reports.targets import prepare_target
from taxi_il.training.seeds import Purpose, seed_for
from taxi_il.utils.errors import InputError, validating
from taxi_il.utils.files import write_atomically

_OPSET = 18
"""The oldest that the exporter writes without converting, so that older runtimes read the file."""
_MOST_EPISODES, _MOST_AGENTS = 64, 256
"""In the check, by default."""


@dataclass(frozen=True)
class Exported:
    """Prints as the command's report."""

    path: Path
    metadata: dict[str, str]
    signature: list[list[str]]
    agreement: Agreement

    def __repr__(self) -> str:
        agreement = self.agreement
        ties = f", apart from {counted(agreement.ties, 'tie')} broken the other way" if agreement.ties else ""
        parts = [
            f"Wrote {self.path}. Each entry of a batch is {self.metadata['batch']}.",
            aligned([["", "name", "type", "shape", "holds"], *self.signature]),
            fill(self.metadata["must_supply"], 120, break_on_hyphens=False),
            f"In ONNX Runtime it agreed with the policy on {counted(agreement.actions, 'decision')} "
            f"in {agreement.episodes:,} fresh episodes{ties}.",
        ]
        return "\n\n".join(filter(None, parts))


def export_policy(
    run: str | Path,
    out: str | Path,
    *,
    make_env: EnvFactory | None = None,
    network: nn.Module | None = None,
    **settings: Any,
) -> Exported:
    """Write a run's policy as an ONNX file, if that chooses the same actions in fresh episodes.

    `make_env` is as in `train`, and `network` as in `load_agent`. The `settings` are the command's other flags.
    """
    with validating():
        config = ExportConfig.model_validate({"run": [run], "out": out} | settings)
    if not all(map(find_spec, ("onnx", "onnxscript", "onnxruntime"))):
        raise InputError('export needs its extra: pip install "taxi-il[export]"')
    prepare_target(config.out)
    is_named = config.task or config.env_id or make_env
    domain = DomainRef(config.task, env_id=config.env_id).resolve(make_env) if is_named else None
    agent = load_agent(run, domain, network=network, sample=config.sample)
    inputs = inputs_for(agent)
    check, facts = Check(agent, inputs, seed_for(Purpose.TEST, config.seed)), metadata(agent, inputs)
    usual = min(agent.domain.traits.evaluation_batch_size, _MOST_EPISODES, _MOST_AGENTS // len(agent.codec.agents))
    num_episodes = config.episodes or max(usual, 2)
    try:
        content, signature = _converted(PolicyGraph(agent, inputs).eval(), check.example(), facts)
        agreement = check.run(_Session(content), num_episodes)
    except InputError as error:
        raise InputError(f"{config.out} was not written: {error}") from error
    write_atomically(config.out, content)
    return Exported(config.out, facts, signature, agreement)


@torch.no_grad()
def _converted(graph: PolicyGraph, example: Arrays, facts: dict[str, str]) -> tuple[bytes, list[list[str]]]:
    """The file, and a row of text for each of its inputs and outputs."""
    from onnxscript.ir.passes.common import ClearMetadataAndDocStringPass

    given = {name: torch.from_numpy(array) for name, array in example.items()}
    for library in ("torch.onnx", "onnxscript"):  # they warn of each operator that they skip, or leave unfolded
        logging.getLogger(library).setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):  # they are about torch's own insides
            program = torch.onnx.export(
                graph,
                kwargs={"given": given},
                input_names=list(given),
                output_names=list(graph(given)),
                dynamic_shapes={"given": {name: {0: "batch"} for name in given}},
                opset_version=_OPSET,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        raise InputError(f"torch cannot export this network: {_first_line(error.__cause__ or error)}") from error
    assert program is not None
    model: Any = program.model
    ClearMetadataAndDocStringPass()(model)  # each node has a stack trace, with this machine's paths
    model.metadata_props.update(facts)
    signature = []
    for side, values in (("input", model.graph.inputs), ("output", model.graph.outputs)):
        for value in values:
            value.doc_string = meaning_of(value.name)
            signature.append([side, value.name, value.dtype.numpy().name, str(value.shape), value.doc_string])
    return program.model_proto.SerializeToString(), signature


class _Session:
    """Runs the very bytes that will be written. ONNX Runtime's errors have no base class of their own."""

    def __init__(self, content: bytes) -> None:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        # Its idle threads would spin while torch and the simulator need the cores.
        options.intra_op_num_threads, options.log_severity_level = 1, 4
        try:
            self._session = onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])
        except Exception as error:
            raise InputError(f"ONNX Runtime cannot load the exported network: {_first_line(error)}") from error
        self._outputs = [output.name for output in self._session.get_outputs()]

    def __call__(self, arrays: Arrays) -> Arrays:
        try:
            return dict(zip(self._outputs, self._session.run(None, arrays), strict=True))
        except Exception as error:
            raise InputError(f"ONNX Runtime cannot run the exported network: {_first_line(error)}") from error


def _first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0][:300]
