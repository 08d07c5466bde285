"""An import-linter contract: `turnlane.client` imports only what installing its wheel provides."""

import re
import sys
import tomllib
from pathlib import Path

from grimp import ImportGraph
from importlinter import Contract, ContractCheck, fields, output

_FOLDER = Path(__file__).parent
_SHARED = _FOLDER.parent / "shared"


def _provided() -> set[str]:
    """The wheel's modules, its dependencies, and the standard library."""
    project = tomllib.loads((_FOLDER / "pyproject.toml").read_text(encoding="utf-8"))
    patterns = project["tool"]["hatch"]["build"]["targets"]["wheel"]["hooks"]["custom"]["ships"]
    files = (path for pattern in patterns for path in (_SHARED / "turnlane").glob(pattern))
    modules = {".".join(path.relative_to(_SHARED).with_suffix("").parts) for path in files}
    packages = {re.split(r"\W", wanted.replace("-", "_"))[0] for wanted in project["project"]["dependencies"]}
    return modules | packages | sys.stdlib_module_names


class ShippedImports(Contract):
    also_allowed = fields.SetField(subfield=fields.StringField())

    def check(self, graph: ImportGraph, verbose: bool) -> ContractCheck:
        reached = graph.find_upstream_modules("turnlane.client", as_package=True)
        provided = _provided() | self.also_allowed
        chains = [
            graph.find_shortest_chain("turnlane.client", module) or (module,) for module in reached - provided
        ]
        return ContractCheck(kept=not chains, metadata={"chains": sorted(chains)})

    def render_broken_contract(self, check: ContractCheck) -> None:
        output.print_error("Remove these imports, or add what they need to client/pyproject.toml:")
        for chain in check.metadata["chains"]:
            output.print_error(" -> ".join(chain), bold=False)
