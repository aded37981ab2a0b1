from cohortd.v1 import check_ins_pb2 as _check_ins_pb2
from cohortd.v1 import clients_pb2 as _clients_pb2
from cohortd.v1 import constraints_pb2 as _constraints_pb2
from cohortd.v1 import in_flight_pb2 as _in_flight_pb2
from cohortd.v1 import inspection_pb2 as _inspection_pb2
from cohortd.v1 import reports_pb2 as _reports_pb2
from cohortd.v1 import rules_pb2 as _rules_pb2
from cohortd.v1 import sharing_pb2 as _sharing_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class SelectClientsRequest(_message.Message):
    __slots__ = ("request_id", "population", "job", "server", "strategy", "params", "candidates", "count", "fraction", "concurrency", "min_count", "quorum", "backup_count", "auto_backups", "exclusive", "lease_seconds", "seed", "dry_run", "supersedes_round_id", "abandoned_round_ids", "warn_of_open_rounds", "filters", "bandwidth", "constraints", "explain", "model_version", "work", "priority", "weight", "wait_seconds", "fallback", "arrivals", "across_servers", "chosen")
    class ParamsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    POPULATION_FIELD_NUMBER: _ClassVar[int]
    JOB_FIELD_NUMBER: _ClassVar[int]
    SERVER_FIELD_NUMBER: _ClassVar[int]
    STRATEGY_FIELD_NUMBER: _ClassVar[int]
    PARAMS_FIELD_NUMBER: _ClassVar[int]
    CANDIDATES_FIELD_NUMBER: _ClassVar[int]
    COUNT_FIELD_NUMBER: _ClassVar[int]
    FRACTION_FIELD_NUMBER: _ClassVar[int]
    CONCURRENCY_FIELD_NUMBER: _ClassVar[int]
    MIN_COUNT_FIELD_NUMBER: _ClassVar[int]
    QUORUM_FIELD_NUMBER: _ClassVar[int]
    BACKUP_COUNT_FIELD_NUMBER: _ClassVar[int]
    AUTO_BACKUPS_FIELD_NUMBER: _ClassVar[int]
    EXCLUSIVE_FIELD_NUMBER: _ClassVar[int]
    LEASE_SECONDS_FIELD_NUMBER: _ClassVar[int]
    SEED_FIELD_NUMBER: _ClassVar[int]
    DRY_RUN_FIELD_NUMBER: _ClassVar[int]
    SUPERSEDES_ROUND_ID_FIELD_NUMBER: _ClassVar[int]
    ABANDONED_ROUND_IDS_FIELD_NUMBER: _ClassVar[int]
    WARN_OF_OPEN_ROUNDS_FIELD_NUMBER: _ClassVar[int]
    FILTERS_FIELD_NUMBER: _ClassVar[int]
    BANDWIDTH_FIELD_NUMBER: _ClassVar[int]
    CONSTRAINTS_FIELD_NUMBER: _ClassVar[int]
    EXPLAIN_FIELD_NUMBER: _ClassVar[int]
    MODEL_VERSION_FIELD_NUMBER: _ClassVar[int]
    WORK_FIELD_NUMBER: _ClassVar[int]
    PRIORITY_FIELD_NUMBER: _ClassVar[int]
    WEIGHT_FIELD_NUMBER: _ClassVar[int]
    WAIT_SECONDS_FIELD_NUMBER: _ClassVar[int]
    FALLBACK_FIELD_NUMBER: _ClassVar[int]
    ARRIVALS_FIELD_NUMBER: _ClassVar[int]
    ACROSS_SERVERS_FIELD_NUMBER: _ClassVar[int]
    CHOSEN_FIELD_NUMBER: _ClassVar[int]
    request_id: str
    population: str
    job: str
    server: str
    strategy: str
    params: _containers.ScalarMap[str, str]
    candidates: _clients_pb2.Candidates
    count: int
    fraction: float
    concurrency: int
    min_count: int
    quorum: int
    backup_count: int
    auto_backups: bool
    exclusive: bool
    lease_seconds: float
    seed: int
    dry_run: bool
    supersedes_round_id: str
    abandoned_round_ids: _containers.RepeatedScalarFieldContainer[str]
    warn_of_open_rounds: bool
    filters: _constraints_pb2.Filters
    bandwidth: _constraints_pb2.Bandwidth
    constraints: _constraints_pb2.Constraints
    explain: _clients_pb2.Ids
    model_version: int
    work: WorkRange
    priority: int
    weight: float
    wait_seconds: float
    fallback: bool
    arrivals: _in_flight_pb2.Arrivals
    across_servers: bool
    chosen: _clients_pb2.Ids
    def __init__(self, request_id: _Optional[str] = ..., population: _Optional[str] = ..., job: _Optional[str] = ..., server: _Optional[str] = ..., strategy: _Optional[str] = ..., params: _Optional[_Mapping[str, str]] = ..., candidates: _Optional[_Union[_clients_pb2.Candidates, _Mapping]] = ..., count: _Optional[int] = ..., fraction: _Optional[float] = ..., concurrency: _Optional[int] = ..., min_count: _Optional[int] = ..., quorum: _Optional[int] = ..., backup_count: _Optional[int] = ..., auto_backups: bool = ..., exclusive: bool = ..., lease_seconds: _Optional[float] = ..., seed: _Optional[int] = ..., dry_run: bool = ..., supersedes_round_id: _Optional[str] = ..., abandoned_round_ids: _Optional[_Iterable[str]] = ..., warn_of_open_rounds: bool = ..., filters: _Optional[_Union[_constraints_pb2.Filters, _Mapping]] = ..., bandwidth: _Optional[_Union[_constraints_pb2.Bandwidth, _Mapping]] = ..., constraints: _Optional[_Union[_constraints_pb2.Constraints, _Mapping]] = ..., explain: _Optional[_Union[_clients_pb2.Ids, _Mapping]] = ..., model_version: _Optional[int] = ..., work: _Optional[_Union[WorkRange, _Mapping]] = ..., priority: _Optional[int] = ..., weight: _Optional[float] = ..., wait_seconds: _Optional[float] = ..., fallback: bool = ..., arrivals: _Optional[_Union[_in_flight_pb2.Arrivals, _Mapping]] = ..., across_servers: bool = ..., chosen: _Optional[_Union[_clients_pb2.Ids, _Mapping]] = ...) -> None: ...

class WorkRange(_message.Message):
    __slots__ = ("least", "most")
    LEAST_FIELD_NUMBER: _ClassVar[int]
    MOST_FIELD_NUMBER: _ClassVar[int]
    least: float
    most: float
    def __init__(self, least: _Optional[float] = ..., most: _Optional[float] = ...) -> None: ...

class SelectClientsResponse(_message.Message):
    __slots__ = ("round_id", "round_number", "primary", "backup", "unfunded", "shortfall", "excluded", "inclusion_probability", "conflict_risk", "bandwidth_hz", "warnings", "weights", "explanations", "superseded_round_ids", "checked_in", "deadline_seconds", "work", "ruled", "place", "receipt", "would_pick", "margin_of_error", "strata")
    class ExcludedEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: int
        def __init__(self, key: _Optional[str] = ..., value: _Optional[int] = ...) -> None: ...
    ROUND_ID_FIELD_NUMBER: _ClassVar[int]
    ROUND_NUMBER_FIELD_NUMBER: _ClassVar[int]
    PRIMARY_FIELD_NUMBER: _ClassVar[int]
    BACKUP_FIELD_NUMBER: _ClassVar[int]
    UNFUNDED_FIELD_NUMBER: _ClassVar[int]
    SHORTFALL_FIELD_NUMBER: _ClassVar[int]
    EXCLUDED_FIELD_NUMBER: _ClassVar[int]
    INCLUSION_PROBABILITY_FIELD_NUMBER: _ClassVar[int]
    CONFLICT_RISK_FIELD_NUMBER: _ClassVar[int]
    BANDWIDTH_HZ_FIELD_NUMBER: _ClassVar[int]
    WARNINGS_FIELD_NUMBER: _ClassVar[int]
    WEIGHTS_FIELD_NUMBER: _ClassVar[int]
    EXPLANATIONS_FIELD_NUMBER: _ClassVar[int]
    SUPERSEDED_ROUND_IDS_FIELD_NUMBER: _ClassVar[int]
    CHECKED_IN_FIELD_NUMBER: _ClassVar[int]
    DEADLINE_SECONDS_FIELD_NUMBER: _ClassVar[int]
    WORK_FIELD_NUMBER: _ClassVar[int]
    RULED_FIELD_NUMBER: _ClassVar[int]
    PLACE_FIELD_NUMBER: _ClassVar[int]
    RECEIPT_FIELD_NUMBER: _ClassVar[int]
    WOULD_PICK_FIELD_NUMBER: _ClassVar[int]
    MARGIN_OF_ERROR_FIELD_NUMBER: _ClassVar[int]
    STRATA_FIELD_NUMBER: _ClassVar[int]
    round_id: str
    round_number: int
    primary: _clients_pb2.Picks
    backup: _clients_pb2.Picks
    unfunded: _clients_pb2.Picks
    shortfall: int
    excluded: _containers.ScalarMap[str, int]
    inclusion_probability: _containers.RepeatedScalarFieldContainer[float]
    conflict_risk: _containers.RepeatedScalarFieldContainer[float]
    bandwidth_hz: _containers.RepeatedScalarFieldContainer[float]
    warnings: _containers.RepeatedScalarFieldContainer[str]
    weights: _containers.RepeatedScalarFieldContainer[float]
    explanations: _containers.RepeatedCompositeFieldContainer[_inspection_pb2.Explanation]
    superseded_round_ids: _containers.RepeatedScalarFieldContainer[str]
    checked_in: _check_ins_pb2.CheckedIn
    deadline_seconds: float
    work: _containers.RepeatedScalarFieldContainer[float]
    ruled: _rules_pb2.Ruled
    place: _sharing_pb2.Place
    receipt: _in_flight_pb2.ArrivalsReceipt
    would_pick: _clients_pb2.Picks
    margin_of_error: float
    strata: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, round_id: _Optional[str] = ..., round_number: _Optional[int] = ..., primary: _Optional[_Union[_clients_pb2.Picks, _Mapping]] = ..., backup: _Optional[_Union[_clients_pb2.Picks, _Mapping]] = ..., unfunded: _Optional[_Union[_clients_pb2.Picks, _Mapping]] = ..., shortfall: _Optional[int] = ..., excluded: _Optional[_Mapping[str, int]] = ..., inclusion_probability: _Optional[_Iterable[float]] = ..., conflict_risk: _Optional[_Iterable[float]] = ..., bandwidth_hz: _Optional[_Iterable[float]] = ..., warnings: _Optional[_Iterable[str]] = ..., weights: _Optional[_Iterable[float]] = ..., explanations: _Optional[_Iterable[_Union[_inspection_pb2.Explanation, _Mapping]]] = ..., superseded_round_ids: _Optional[_Iterable[str]] = ..., checked_in: _Optional[_Union[_check_ins_pb2.CheckedIn, _Mapping]] = ..., deadline_seconds: _Optional[float] = ..., work: _Optional[_Iterable[float]] = ..., ruled: _Optional[_Union[_rules_pb2.Ruled, _Mapping]] = ..., place: _Optional[_Union[_sharing_pb2.Place, _Mapping]] = ..., receipt: _Optional[_Union[_in_flight_pb2.ArrivalsReceipt, _Mapping]] = ..., would_pick: _Optional[_Union[_clients_pb2.Picks, _Mapping]] = ..., margin_of_error: _Optional[float] = ..., strata: _Optional[_Iterable[int]] = ...) -> None: ...

class ReportResultsRequest(_message.Message):
    __slots__ = ("request_id", "population", "round_id", "results", "final", "model_version", "job")
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    POPULATION_FIELD_NUMBER: _ClassVar[int]
    ROUND_ID_FIELD_NUMBER: _ClassVar[int]
    RESULTS_FIELD_NUMBER: _ClassVar[int]
    FINAL_FIELD_NUMBER: _ClassVar[int]
    MODEL_VERSION_FIELD_NUMBER: _ClassVar[int]
    JOB_FIELD_NUMBER: _ClassVar[int]
    request_id: str
    population: str
    round_id: str
    results: _clients_pb2.Results
    final: bool
    model_version: int
    job: str
    def __init__(self, request_id: _Optional[str] = ..., population: _Optional[str] = ..., round_id: _Optional[str] = ..., results: _Optional[_Union[_clients_pb2.Results, _Mapping]] = ..., final: bool = ..., model_version: _Optional[int] = ..., job: _Optional[str] = ...) -> None: ...

class ReportResultsResponse(_message.Message):
    __slots__ = ("accepted", "duplicates", "late", "refused", "completed", "quorum_met", "closed", "warnings", "staleness", "missing_required")
    ACCEPTED_FIELD_NUMBER: _ClassVar[int]
    DUPLICATES_FIELD_NUMBER: _ClassVar[int]
    LATE_FIELD_NUMBER: _ClassVar[int]
    REFUSED_FIELD_NUMBER: _ClassVar[int]
    COMPLETED_FIELD_NUMBER: _ClassVar[int]
    QUORUM_MET_FIELD_NUMBER: _ClassVar[int]
    CLOSED_FIELD_NUMBER: _ClassVar[int]
    WARNINGS_FIELD_NUMBER: _ClassVar[int]
    STALENESS_FIELD_NUMBER: _ClassVar[int]
    MISSING_REQUIRED_FIELD_NUMBER: _ClassVar[int]
    accepted: int
    duplicates: int
    late: int
    refused: _clients_pb2.Picks
    completed: int
    quorum_met: bool
    closed: bool
    warnings: _containers.RepeatedScalarFieldContainer[str]
    staleness: int
    missing_required: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, accepted: _Optional[int] = ..., duplicates: _Optional[int] = ..., late: _Optional[int] = ..., refused: _Optional[_Union[_clients_pb2.Picks, _Mapping]] = ..., completed: _Optional[int] = ..., quorum_met: bool = ..., closed: bool = ..., warnings: _Optional[_Iterable[str]] = ..., staleness: _Optional[int] = ..., missing_required: _Optional[_Iterable[str]] = ...) -> None: ...

class RenewRoundRequest(_message.Message):
    __slots__ = ("request_id", "population", "round_id", "job", "with_round")
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    POPULATION_FIELD_NUMBER: _ClassVar[int]
    ROUND_ID_FIELD_NUMBER: _ClassVar[int]
    JOB_FIELD_NUMBER: _ClassVar[int]
    WITH_ROUND_FIELD_NUMBER: _ClassVar[int]
    request_id: str
    population: str
    round_id: str
    job: str
    with_round: bool
    def __init__(self, request_id: _Optional[str] = ..., population: _Optional[str] = ..., round_id: _Optional[str] = ..., job: _Optional[str] = ..., with_round: bool = ...) -> None: ...

class RenewRoundResponse(_message.Message):
    __slots__ = ("round",)
    ROUND_FIELD_NUMBER: _ClassVar[int]
    round: _inspection_pb2.Round
    def __init__(self, round: _Optional[_Union[_inspection_pb2.Round, _Mapping]] = ...) -> None: ...

class CancelRoundRequest(_message.Message):
    __slots__ = ("request_id", "population", "round_id", "job")
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    POPULATION_FIELD_NUMBER: _ClassVar[int]
    ROUND_ID_FIELD_NUMBER: _ClassVar[int]
    JOB_FIELD_NUMBER: _ClassVar[int]
    request_id: str
    population: str
    round_id: str
    job: str
    def __init__(self, request_id: _Optional[str] = ..., population: _Optional[str] = ..., round_id: _Optional[str] = ..., job: _Optional[str] = ...) -> None: ...

class CancelRoundResponse(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class PromoteBackupsRequest(_message.Message):
    __slots__ = ("request_id", "population", "round_id", "count", "job")
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    POPULATION_FIELD_NUMBER: _ClassVar[int]
    ROUND_ID_FIELD_NUMBER: _ClassVar[int]
    COUNT_FIELD_NUMBER: _ClassVar[int]
    JOB_FIELD_NUMBER: _ClassVar[int]
    request_id: str
    population: str
    round_id: str
    count: int
    job: str
    def __init__(self, request_id: _Optional[str] = ..., population: _Optional[str] = ..., round_id: _Optional[str] = ..., count: _Optional[int] = ..., job: _Optional[str] = ...) -> None: ...

class PromoteBackupsResponse(_message.Message):
    __slots__ = ("ids", "positions")
    IDS_FIELD_NUMBER: _ClassVar[int]
    POSITIONS_FIELD_NUMBER: _ClassVar[int]
    ids: _containers.RepeatedScalarFieldContainer[str]
    positions: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, ids: _Optional[_Iterable[str]] = ..., positions: _Optional[_Iterable[int]] = ...) -> None: ...

class ForgetClientRequest(_message.Message):
    __slots__ = ("request_id", "population", "id")
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    POPULATION_FIELD_NUMBER: _ClassVar[int]
    ID_FIELD_NUMBER: _ClassVar[int]
    request_id: str
    population: str
    id: str
    def __init__(self, request_id: _Optional[str] = ..., population: _Optional[str] = ..., id: _Optional[str] = ...) -> None: ...

class ForgetClientResponse(_message.Message):
    __slots__ = ("known", "round_ids", "had_rules")
    KNOWN_FIELD_NUMBER: _ClassVar[int]
    ROUND_IDS_FIELD_NUMBER: _ClassVar[int]
    HAD_RULES_FIELD_NUMBER: _ClassVar[int]
    known: bool
    round_ids: _containers.RepeatedScalarFieldContainer[str]
    had_rules: bool
    def __init__(self, known: bool = ..., round_ids: _Optional[_Iterable[str]] = ..., had_rules: bool = ...) -> None: ...

class DeleteJobRequest(_message.Message):
    __slots__ = ("request_id", "population", "job")
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    POPULATION_FIELD_NUMBER: _ClassVar[int]
    JOB_FIELD_NUMBER: _ClassVar[int]
    request_id: str
    population: str
    job: str
    def __init__(self, request_id: _Optional[str] = ..., population: _Optional[str] = ..., job: _Optional[str] = ...) -> None: ...

class DeleteJobResponse(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class PruneClientsRequest(_message.Message):
    __slots__ = ("request_id", "population", "unseen_seconds", "dry_run")
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    POPULATION_FIELD_NUMBER: _ClassVar[int]
    UNSEEN_SECONDS_FIELD_NUMBER: _ClassVar[int]
    DRY_RUN_FIELD_NUMBER: _ClassVar[int]
    request_id: str
    population: str
    unseen_seconds: float
    dry_run: bool
    def __init__(self, request_id: _Optional[str] = ..., population: _Optional[str] = ..., unseen_seconds: _Optional[float] = ..., dry_run: bool = ...) -> None: ...

class PruneClientsResponse(_message.Message):
    __slots__ = ("pruned", "kept")
    PRUNED_FIELD_NUMBER: _ClassVar[int]
    KEPT_FIELD_NUMBER: _ClassVar[int]
    pruned: int
    kept: int
    def __init__(self, pruned: _Optional[int] = ..., kept: _Optional[int] = ...) -> None: ...

class DeletePopulationRequest(_message.Message):
    __slots__ = ("request_id", "population")
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    POPULATION_FIELD_NUMBER: _ClassVar[int]
    request_id: str
    population: str
    def __init__(self, request_id: _Optional[str] = ..., population: _Optional[str] = ...) -> None: ...

class DeletePopulationResponse(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class RegisterClientsRequest(_message.Message):
    __slots__ = ("request_id", "population", "clients")
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    POPULATION_FIELD_NUMBER: _ClassVar[int]
    CLIENTS_FIELD_NUMBER: _ClassVar[int]
    request_id: str
    population: str
    clients: _clients_pb2.Candidates
    def __init__(self, request_id: _Optional[str] = ..., population: _Optional[str] = ..., clients: _Optional[_Union[_clients_pb2.Candidates, _Mapping]] = ...) -> None: ...

class RegisterClientsResponse(_message.Message):
    __slots__ = ("warnings",)
    WARNINGS_FIELD_NUMBER: _ClassVar[int]
    warnings: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, warnings: _Optional[_Iterable[str]] = ...) -> None: ...

class GetClientStatsRequest(_message.Message):
    __slots__ = ("population", "job", "server", "ids")
    POPULATION_FIELD_NUMBER: _ClassVar[int]
    JOB_FIELD_NUMBER: _ClassVar[int]
    SERVER_FIELD_NUMBER: _ClassVar[int]
    IDS_FIELD_NUMBER: _ClassVar[int]
    population: str
    job: str
    server: str
    ids: _clients_pb2.Ids
    def __init__(self, population: _Optional[str] = ..., job: _Optional[str] = ..., server: _Optional[str] = ..., ids: _Optional[_Union[_clients_pb2.Ids, _Mapping]] = ...) -> None: ...

class GetClientStatsResponse(_message.Message):
    __slots__ = ("stats",)
    STATS_FIELD_NUMBER: _ClassVar[int]
    stats: _clients_pb2.ClientStats
    def __init__(self, stats: _Optional[_Union[_clients_pb2.ClientStats, _Mapping]] = ...) -> None: ...

class ErrorDetail(_message.Message):
    __slots__ = ("kind", "excluded", "round_id")
    class ExcludedEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: int
        def __init__(self, key: _Optional[str] = ..., value: _Optional[int] = ...) -> None: ...
    KIND_FIELD_NUMBER: _ClassVar[int]
    EXCLUDED_FIELD_NUMBER: _ClassVar[int]
    ROUND_ID_FIELD_NUMBER: _ClassVar[int]
    kind: str
    excluded: _containers.ScalarMap[str, int]
    round_id: str
    def __init__(self, kind: _Optional[str] = ..., excluded: _Optional[_Mapping[str, int]] = ..., round_id: _Optional[str] = ...) -> None: ...
