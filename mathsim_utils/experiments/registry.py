"""All experiments by name, collected from the modules in `phases/`."""

import pkgutil
from importlib import import_module

from mathsim_utils.core.errors import MathsimError
from mathsim_utils.experiments import phases
from mathsim_utils.experiments.experiment import Experiment


def _collect_experiments() -> dict[str, Experiment]:
    """Import every module in `phases/`, and return their experiments in the notebooks' order."""
    experiments = [
        experiment
        for module in pkgutil.iter_modules(phases.__path__)
        for experiment in import_module(f"{phases.__name__}.{module.name}").EXPERIMENTS
    ]
    experiments.sort(key=lambda experiment: experiment.notebook)
    return {experiment.name: experiment for experiment in experiments}


EXPERIMENTS = _collect_experiments()
PHASES = {name: experiment for name, experiment in EXPERIMENTS.items() if experiment.is_phase}


def get_experiment(name: str) -> Experiment:
    """Return the experiment called `name`, or raise a `MathsimError` that lists the valid names."""
    if name not in EXPERIMENTS:
        raise MathsimError(f"there is no experiment {name!r}; choose from {', '.join(EXPERIMENTS)}")
    return EXPERIMENTS[name]


def parse_phase_names(names: str) -> list[Experiment]:
    """Return the phases of a list such as "solving,retrieval", in execution order."""
    requested = {name.strip().lower() for name in names.split(",")}
    if unknown := sorted(requested - PHASES.keys()):
        raise MathsimError(f"there is no phase {unknown[0]!r}; choose from {', '.join(PHASES)}")
    return [phase for name, phase in PHASES.items() if name in requested]
