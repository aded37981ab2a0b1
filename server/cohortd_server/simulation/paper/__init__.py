"""The world and the experiments of the RL-CRP paper (arXiv 2602.02458)."""
