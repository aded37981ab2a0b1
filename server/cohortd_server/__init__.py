"""The cohortd service. Coordinators need only the `cohortd` package."""
