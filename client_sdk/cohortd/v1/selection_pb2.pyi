from cohortd.v1 import clients_pb2 as _clients_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class SelectClientsRequest(_message.Message):
    __slots__ = ("request_id", "population", "job", "server", "strategy", "params", "candidates", "count", "fraction", "min_count", "quorum", "backup_count", "auto_backups", "exclusive", "lease_seconds", "seed", "dry_run", "supersedes_round_id", "filters", "bandwidth")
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
    MIN_COUNT_FIELD_NUMBER: _ClassVar[int]
    QUORUM_FIELD_NUMBER: _ClassVar[int]
    BACKUP_COUNT_FIELD_NUMBER: _ClassVar[int]
    AUTO_BACKUPS_FIELD_NUMBER: _ClassVar[int]
    EXCLUSIVE_FIELD_NUMBER: _ClassVar[int]
    LEASE_SECONDS_FIELD_NUMBER: _ClassVar[int]
    SEED_FIELD_NUMBER: _ClassVar[int]
    DRY_RUN_FIELD_NUMBER: _ClassVar[int]
    SUPERSEDES_ROUND_ID_FIELD_NUMBER: _ClassVar[int]
    FILTERS_FIELD_NUMBER: _ClassVar[int]
    BANDWIDTH_FIELD_NUMBER: _ClassVar[int]
    request_id: str
    population: str
    job: str
    server: str
    strategy: str
    params: _containers.ScalarMap[str, str]
    candidates: _clients_pb2.Candidates
    count: int
    fraction: float
    min_count: int
    quorum: int
    backup_count: int
    auto_backups: bool
    exclusive: bool
    lease_seconds: float
    seed: int
    dry_run: bool
    supersedes_round_id: str
    filters: Filters
    bandwidth: Bandwidth
    def __init__(self, request_id: _Optional[str] = ..., population: _Optional[str] = ..., job: _Optional[str] = ..., server: _Optional[str] = ..., strategy: _Optional[str] = ..., params: _Optional[_Mapping[str, str]] = ..., candidates: _Optional[_Union[_clients_pb2.Candidates, _Mapping]] = ..., count: _Optional[int] = ..., fraction: _Optional[float] = ..., min_count: _Optional[int] = ..., quorum: _Optional[int] = ..., backup_count: _Optional[int] = ..., auto_backups: bool = ..., exclusive: bool = ..., lease_seconds: _Optional[float] = ..., seed: _Optional[int] = ..., dry_run: bool = ..., supersedes_round_id: _Optional[str] = ..., filters: _Optional[_Union[Filters, _Mapping]] = ..., bandwidth: _Optional[_Union[Bandwidth, _Mapping]] = ...) -> None: ...

class Filters(_message.Message):
    __slots__ = ("min_battery", "require_charging", "networks", "max_cpu_usage", "min_samples", "max_latency_seconds", "max_conflict_risk", "exclude_unknown")
    MIN_BATTERY_FIELD_NUMBER: _ClassVar[int]
    REQUIRE_CHARGING_FIELD_NUMBER: _ClassVar[int]
    NETWORKS_FIELD_NUMBER: _ClassVar[int]
    MAX_CPU_USAGE_FIELD_NUMBER: _ClassVar[int]
    MIN_SAMPLES_FIELD_NUMBER: _ClassVar[int]
    MAX_LATENCY_SECONDS_FIELD_NUMBER: _ClassVar[int]
    MAX_CONFLICT_RISK_FIELD_NUMBER: _ClassVar[int]
    EXCLUDE_UNKNOWN_FIELD_NUMBER: _ClassVar[int]
    min_battery: float
    require_charging: bool
    networks: _containers.RepeatedScalarFieldContainer[_clients_pb2.Network]
    max_cpu_usage: float
    min_samples: float
    max_latency_seconds: float
    max_conflict_risk: float
    exclude_unknown: bool
    def __init__(self, min_battery: _Optional[float] = ..., require_charging: bool = ..., networks: _Optional[_Iterable[_Union[_clients_pb2.Network, str]]] = ..., max_cpu_usage: _Optional[float] = ..., min_samples: _Optional[float] = ..., max_latency_seconds: _Optional[float] = ..., max_conflict_risk: _Optional[float] = ..., exclude_unknown: bool = ...) -> None: ...

class Bandwidth(_message.Message):
    __slots__ = ("total_hz", "model_bits", "deadline_seconds")
    TOTAL_HZ_FIELD_NUMBER: _ClassVar[int]
    MODEL_BITS_FIELD_NUMBER: _ClassVar[int]
    DEADLINE_SECONDS_FIELD_NUMBER: _ClassVar[int]
    total_hz: float
    model_bits: float
    deadline_seconds: float
    def __init__(self, total_hz: _Optional[float] = ..., model_bits: _Optional[float] = ..., deadline_seconds: _Optional[float] = ...) -> None: ...

class SelectClientsResponse(_message.Message):
    __slots__ = ("round_id", "round_number", "primary", "backup", "unfunded", "shortfall", "excluded", "inclusion_probability", "conflict_risk", "bandwidth_hz", "warnings")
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
    def __init__(self, round_id: _Optional[str] = ..., round_number: _Optional[int] = ..., primary: _Optional[_Union[_clients_pb2.Picks, _Mapping]] = ..., backup: _Optional[_Union[_clients_pb2.Picks, _Mapping]] = ..., unfunded: _Optional[_Union[_clients_pb2.Picks, _Mapping]] = ..., shortfall: _Optional[int] = ..., excluded: _Optional[_Mapping[str, int]] = ..., inclusion_probability: _Optional[_Iterable[float]] = ..., conflict_risk: _Optional[_Iterable[float]] = ..., bandwidth_hz: _Optional[_Iterable[float]] = ..., warnings: _Optional[_Iterable[str]] = ...) -> None: ...

class ReportResultsRequest(_message.Message):
    __slots__ = ("request_id", "population", "round_id", "results", "final")
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    POPULATION_FIELD_NUMBER: _ClassVar[int]
    ROUND_ID_FIELD_NUMBER: _ClassVar[int]
    RESULTS_FIELD_NUMBER: _ClassVar[int]
    FINAL_FIELD_NUMBER: _ClassVar[int]
    request_id: str
    population: str
    round_id: str
    results: _clients_pb2.Results
    final: bool
    def __init__(self, request_id: _Optional[str] = ..., population: _Optional[str] = ..., round_id: _Optional[str] = ..., results: _Optional[_Union[_clients_pb2.Results, _Mapping]] = ..., final: bool = ...) -> None: ...

class ReportResultsResponse(_message.Message):
    __slots__ = ("accepted", "duplicates", "late", "refused", "completed", "quorum_met", "closed", "warnings")
    ACCEPTED_FIELD_NUMBER: _ClassVar[int]
    DUPLICATES_FIELD_NUMBER: _ClassVar[int]
    LATE_FIELD_NUMBER: _ClassVar[int]
    REFUSED_FIELD_NUMBER: _ClassVar[int]
    COMPLETED_FIELD_NUMBER: _ClassVar[int]
    QUORUM_MET_FIELD_NUMBER: _ClassVar[int]
    CLOSED_FIELD_NUMBER: _ClassVar[int]
    WARNINGS_FIELD_NUMBER: _ClassVar[int]
    accepted: int
    duplicates: int
    late: int
    refused: _clients_pb2.Picks
    completed: int
    quorum_met: bool
    closed: bool
    warnings: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, accepted: _Optional[int] = ..., duplicates: _Optional[int] = ..., late: _Optional[int] = ..., refused: _Optional[_Union[_clients_pb2.Picks, _Mapping]] = ..., completed: _Optional[int] = ..., quorum_met: bool = ..., closed: bool = ..., warnings: _Optional[_Iterable[str]] = ...) -> None: ...

class RenewRoundRequest(_message.Message):
    __slots__ = ("request_id", "population", "round_id")
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    POPULATION_FIELD_NUMBER: _ClassVar[int]
    ROUND_ID_FIELD_NUMBER: _ClassVar[int]
    request_id: str
    population: str
    round_id: str
    def __init__(self, request_id: _Optional[str] = ..., population: _Optional[str] = ..., round_id: _Optional[str] = ...) -> None: ...

class RenewRoundResponse(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class CancelRoundRequest(_message.Message):
    __slots__ = ("request_id", "population", "round_id")
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    POPULATION_FIELD_NUMBER: _ClassVar[int]
    ROUND_ID_FIELD_NUMBER: _ClassVar[int]
    request_id: str
    population: str
    round_id: str
    def __init__(self, request_id: _Optional[str] = ..., population: _Optional[str] = ..., round_id: _Optional[str] = ...) -> None: ...

class CancelRoundResponse(_message.Message):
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
    __slots__ = ("kind", "excluded")
    class ExcludedEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: int
        def __init__(self, key: _Optional[str] = ..., value: _Optional[int] = ...) -> None: ...
    KIND_FIELD_NUMBER: _ClassVar[int]
    EXCLUDED_FIELD_NUMBER: _ClassVar[int]
    kind: str
    excluded: _containers.ScalarMap[str, int]
    def __init__(self, kind: _Optional[str] = ..., excluded: _Optional[_Mapping[str, int]] = ...) -> None: ...
