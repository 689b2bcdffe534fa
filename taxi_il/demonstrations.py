"""A file of demonstrations: a Minari dataset, ours or anyone's, or an `.npz`."""

import warnings
from dataclasses import dataclass
from pathlib import Path

from taxi_il.core.domain import Domain
from taxi_il.datasets.encoding import Environment, LabelledSteps, encoded
from taxi_il.datasets.env_spec import RecordedEnv
from taxi_il.datasets.minari_files import (
    DEMONSTRATIONS_FORMAT_VERSION,
    OUR_KEY,
    find_data,
    read_metadata,
    read_minari,
    reporting_damage,
)
from taxi_il.datasets.npz import read_npz
from taxi_il.domains.reference import DomainRef
from taxi_il.domains.registry import defined_domain
from taxi_il.utils.errors import InputError, check_format_version, validating
from taxi_il.utils.invocation import command_line

_NAME_IT = "--task or --env-id, or in Python with make_env="


@dataclass(frozen=True)
class Demonstrations:
    """Opening one reads only its metadata."""

    path: Path
    folder: Path | None = None
    """Of a Minari dataset's files."""
    domain: Domain | None = None
    """Known, like the expert, if the record or the play command wrote the dataset."""
    expert: str | None = None
    """Empty if a person played."""
    recorded_env: RecordedEnv | None = None

    @classmethod
    def open(cls, path: Path) -> "Demonstrations":
        folder = find_data(path)
        if folder is None and path.is_file():
            return cls(path)
        if folder is None and path.suffix.lower() == ".npz" and not path.exists():
            raise InputError(f"cannot read {path}: No such file or directory")
        if folder is None:
            raise InputError(
                f"{path} holds no Minari dataset, and is neither the id of a local one nor an .npz file; "
                f"to record one, run `{command_line('record', '--out', str(path))}`"
            )
        with validating(path), reporting_damage():
            metadata = read_metadata(folder)
            if OUR_KEY not in metadata:
                spec = metadata.get("env_spec")
                return cls(path, folder, recorded_env=RecordedEnv.from_json(spec) if spec else None)
            ours = metadata[OUR_KEY]
            check_format_version("the dataset", ours, DEMONSTRATIONS_FORMAT_VERSION)
            with validating():
                return cls(path, folder, defined_domain(ours["task"], ours["task_definition"]), ours["expert"])

    def own_domain(self) -> Domain:
        """What to train on when the user names nothing: our task, or an id that is already registered."""
        if self.domain:
            return self.domain
        if not (recorded := self.recorded_env):
            raise InputError(f"{self.path} does not name its environment; name it with {_NAME_IT}")
        if not recorded.registered:
            raise InputError(
                f"{self.path} was recorded on {recorded.id}, which is not a registered Gymnasium id, and nothing is "
                f"imported for a dataset; name the environment with {_NAME_IT}"
            )
        if differences := recorded.differences_from(recorded.registered):
            raise InputError(
                f"{self.path} was recorded on {recorded.id} with {', '.join(differences)}, which the plain id does not "
                f"give; make it in Python with make_env=, or accept the plain one with --env-id {recorded.id}"
            )
        return DomainRef(env_id=recorded.id).resolve()

    def steps_for(self, domain: Domain) -> LabelledSteps:
        """All the data, checked against `domain`."""
        environment = Environment.of(domain)
        with validating(self.path):
            spaces = environment.observation_spaces[0], environment.action_spaces[0]
            arrays = read_minari(self.folder, spaces) if self.folder else read_npz(self.path, environment)
        with validating(f"{self.path} does not fit {domain.name}"):
            steps = encoded(arrays, environment)
        recorded, spec = self.recorded_env, environment.spec
        if recorded and spec and (differences := recorded.differences_from(spec)):
            warnings.warn(
                f"{self.path} was recorded with {', '.join(differences)}, unlike the {domain.name} of this run",
                stacklevel=2,
            )
        return steps
