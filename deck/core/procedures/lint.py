"""What can be known to be wrong with a procedure or a persona before it runs."""

from deck.core.diagnostics import Diagnostic, unknown_name
from deck.core.procedures.catalog import Catalog, Defined
from deck.core.procedures.model import Procedure


def faults_of(defined: Defined[Procedure], catalog: Catalog) -> list[Diagnostic]:
    """Errors and warnings that do not depend on the policy."""
    modes = filter(None, (state.mode for state in defined.model.states.values()))
    return [
        unknown_name("unknown_mode", defined.path, "mode", mode, catalog.personas)
        for mode in modes
        if mode not in catalog.personas
    ]
