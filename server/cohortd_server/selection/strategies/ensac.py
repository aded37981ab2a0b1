from cohortd_server.selection.learned.strategy import LearnedStrategy


class Ensac(LearnedStrategy):
    """The RL-CRP paper's baseline, as this project reads it: `rl_crp` with normalised entropy and no risk."""

    name = "ensac"

    sees_risk = False
    target_entropy = 0.6
    normalised_entropy = True
