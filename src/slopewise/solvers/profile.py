def profile_intervals(problem, solution, reach):
    return {}
