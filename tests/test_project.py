"""Imports point one way, shared code knows no domain, and the wheel holds every package."""

import ast
import re
from pathlib import Path

import pytest

from taxi_il.domains.external.domain import ExternalDomain
from taxi_il.domains.registry import DOMAINS

ROOT = Path(__file__).parents[1]
SOURCES = [
    file
    for top in ("scripts", "agents", "experts", "buffers", "taxi_il")
    for file in sorted((ROOT / top).rglob("*.py"))
]
LAYERS = [
    "scripts taxi_il_cli",
    "agents",
    "experts",
    "buffers",
    "taxi_il taxi_il.utils.types",
    "taxi_il.play",
    "taxi_il.domains.registry taxi_il.domains.reference",
    "taxi_il.domains",
    "taxi_il.datasets",
    "taxi_il.reports",
    "taxi_il.evaluation",
    "taxi_il.training",
    "taxi_il.envs",
    "taxi_il.grid",
    "taxi_il.sim",
    "taxi_il.core",
    "taxi_il.utils",
]
"""From the top down."""
HOMES = {folder.parent.name for folder in (ROOT / "taxi_il/domains").glob("*/__init__.py")}
DOORS = {"taxi_il.domains.registry", "taxi_il.domains.reference", "taxi_il.__init__", "experts.__init__"}
DOORS |= {"taxi_il.utils.types", "taxi_il.wrappers", "experts.registry", "agents.registry"}
"""The shared files that may name a domain: those that list them, or export their public names."""
OUR_DOMAINS = [domain for domain in (*DOMAINS.values(), ExternalDomain) if domain.__module__.startswith("taxi_il.")]
CLASSES = {domain.__name__ for domain in OUR_DOMAINS}
KINDS = CLASSES | {domain.kind for domain in OUR_DOMAINS}
TASKS = {task for domain in OUR_DOMAINS for task in getattr(domain, "tasks", ())}


def imports_of(file):
    nodes = list(ast.walk(ast.parse(file.read_text(encoding="utf-8"))))
    plain = {alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names}
    return plain | {
        f"{node.module}.{alias.name}" for node in nodes if isinstance(node, ast.ImportFrom) for alias in node.names
    }


def module_of(file):
    return ".".join(file.relative_to(ROOT).with_suffix("").parts)


def layer_of(module):
    """By its longest listed prefix. None for a library."""
    ranks = {name: rank for rank, layer in enumerate(LAYERS) for name in layer.split()}
    prefixes = [name for name in ranks if f"{module}.".startswith(f"{name}.")]
    return ranks[max(prefixes, key=len)] if prefixes else None


def domains_in(module):
    return HOMES & set(module.removeprefix("taxi_il.envs.external").split("."))


@pytest.mark.parametrize("file", SOURCES, ids=module_of)
def test_imports_point_down_and_only_the_registry_knows_the_domains(file):
    own = module_of(file)
    ours = {name for name in imports_of(file) if layer_of(name) is not None}
    assert {name for name in ours if layer_of(name) < layer_of(own)} == set()
    if own not in DOORS:
        assert {name for name in ours if domains_in(name) - domains_in(own)} == set()


def test_every_package_has_a_layer_of_its_own():
    """Any other would count as the top of `taxi_il`, and so could import what it liked."""
    packages = {module_of(file.parent) for file in (ROOT / "taxi_il").glob("*/__init__.py")}
    assert packages - set(" ".join(LAYERS).split()) == set()


def switches_in(source):
    """The lines that test for a domain's class or kind, or compare a `name` with that of a task."""

    def asks(test):
        names = {getattr(node, "id", None) or getattr(node, "attr", None) for node in ast.walk(test)}
        constants = {node.value for node in ast.walk(test) if isinstance(node, ast.Constant)}
        return names & CLASSES or constants & KINDS or ("name" in names and constants & TASKS)

    tested = []
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.Call(func=ast.Name("isinstance" | "issubclass"), args=[_, classes]):
                tested.append(classes)
            case ast.Compare():
                tested.append(node)
            case ast.match_case(pattern=pattern):
                tested.append(pattern)
    return sorted({test.lineno for test in tested if asks(test)})


@pytest.mark.parametrize(
    "source",
    [
        "isinstance(domain, Overcooked)",
        "isinstance(load(task), (int, outside.ExternalDomain))",
        "type(domain) is Overcooked",
        "self.played.kind in ('taxi', 'other')",
        "'pickup3' != domain.name",
        "match domain:\n case Overcooked(): pass",
    ],
)
def test_each_way_to_ask_for_a_domain_is_found(source):
    assert len(switches_in(source)) == 1


@pytest.mark.parametrize("file", [file for file in SOURCES if not domains_in(module_of(file))], ids=module_of)
def test_shared_code_never_asks_which_domain_it_holds(file):
    assert switches_in(file.read_text(encoding="utf-8")) == []


def test_the_simulator_holds_nothing_about_taxis():
    text = "".join(file.read_text(encoding="utf-8") for file in (ROOT / "taxi_il/sim").glob("*.py"))
    assert re.findall(r"taxi(?!_il)|passenger", text, re.IGNORECASE) == []


def test_no_string_names_code_in_another_layer():
    address = re.compile(r"""["'](?:agents|experts|buffers)(?:\.\w+)*:\w+["']""")
    assert [module_of(file) for file in SOURCES if address.search(file.read_text(encoding="utf-8"))] == []


@pytest.mark.parametrize("package", ["agents", "taxi_il"])
def test_a_top_folder_has_few_loose_files_and_the_tests_mirror_its_folders(package):
    assert len(list((ROOT / package).glob("*.py"))) <= 6
    mirrored = {test.parent.relative_to(ROOT / "tests") for test in (ROOT / "tests" / package).rglob("test_*.py")}
    assert [folder for folder in mirrored if not (ROOT / folder).is_dir()] == []


def test_every_package_is_installed():
    listed = set(re.search(r"\npackages =\n((?: .*\n)+)", (ROOT / "setup.cfg").read_text())[1].split())
    assert {module_of(file.parent) for file in SOURCES} - {"scripts"} <= listed
