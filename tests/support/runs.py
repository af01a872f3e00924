"""Stored runs that are written without executing a notebook."""


def run_solving_phase(parameters):
    """Run the solving phase without its notebook, and return the stored run."""
    from mathsim_utils import grade_replies, score_solving
    from mathsim_utils.study.study import Study

    study = Study.from_parameters(parameters)
    attempts = grade_replies(study.solver.solve(study.select_problems_to_solve()))
    return study.store(score_solving(attempts, study.split))
