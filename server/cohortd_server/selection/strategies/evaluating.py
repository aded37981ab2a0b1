"""What the strategies for evaluation share."""

from cohortd.errors import InvalidRequest
from cohortd_server.selection.request import SelectRequest
from cohortd_server.selection.strategies.base import Strategy


class EvaluatingStrategy(Strategy):
    """Takes as many clients as its parameters call for, and at least `min_count`.

    Its choice starts with the required and preferred clients, and meets the groups' minimums.
    """

    sizes_itself = True
    evaluates = True

    def check(self, request: SelectRequest) -> None:
        groups = request.constraints.groups
        given = {
            name: getattr(request, name) is not None
            for name in ("count", "fraction", "concurrency", "quorum", "bandwidth", "work")
        }
        given["backups"] = bool(request.backups)
        given["a maximum for groups"] = bool(groups and (groups.at_most is not None or groups.at_most_in))
        if broken := [name for name, is_given in given.items() if is_given]:
            raise InvalidRequest(
                f"strategy {self.name!r} cannot take {' or '.join(broken)}: it takes the clients that its "
                "parameters call for, and needs them all. Leave it out"
            )
