"""The widgets and functions of the notebook `explore`, which shows stored runs by problem."""

from mathsim_utils.report.explorer.app import Explorer
from mathsim_utils.report.explorer.run_selection import named_runs, open_rival, open_run, show_runs

__all__ = ["Explorer", "named_runs", "open_rival", "open_run", "show_runs"]
