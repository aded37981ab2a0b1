"""What each method asks of its caller. One that is not named here, and may change state, is for admins."""

from typing import Any

from google.protobuf.descriptor_pb2 import MethodOptions

from cohortd_server.api.access.roles import Grant, Role

_FOR_COORDINATORS = {
    "SelectClients",
    "KeepPlace",
    "ReportResults",
    "ReportArrivals",
    "RenewRound",
    "RenewRounds",
    "CancelRound",
    "PromoteBackups",
    "RegisterClients",
}
_READ_BY_ADMINS = {"GetRules"}
_FOR_GATEWAYS = {"CheckIn", "CheckOut"}
_ABOUT_NO_POPULATION = {"GetStatus", "ListStrategies"}


class AccessRule:
    def __init__(self, method: Any) -> None:
        """From a method's descriptor."""
        self._name = method.name
        if method.GetOptions().idempotency_level == MethodOptions.NO_SIDE_EFFECTS:
            self.role = Role.ADMIN if method.name in _READ_BY_ADMINS else Role.READ_ONLY
        elif method.name in _FOR_GATEWAYS:
            self.role = Role.GATEWAY
        else:
            self.role = Role.COORDINATOR if method.name in _FOR_COORDINATORS else Role.ADMIN
        self._has_dry_run = method.name == "SelectClients"
        self._names_population = "population" in method.input_type.fields_by_name

    def check_unread(self, grant: Grant) -> None:
        """All that can be settled before the request is read."""
        if not self._has_dry_run:
            grant.check_role(self._name, self.role)
        if not self._names_population and self._name not in _ABOUT_NO_POPULATION:
            grant.check_covers(None)

    def check_head(self, grant: Grant, head: Any, population: str) -> None:
        if self._has_dry_run and not head.dry_run:
            grant.check_role(self._name, self.role)
        if self._names_population:
            grant.check_covers(population)
