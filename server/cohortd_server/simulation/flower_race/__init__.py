"""A race in real time: one Flower app on real SuperNodes, as it is and with cohortd."""
