"""The strategies' parameters, from their fields, and the metrics, from their declarations."""

from prometheus_client.metrics import MetricWrapperBase

from cohortd_server import metrics as declared
from cohortd_server.selection.strategies.registry import strategy_classes
from scripts.reference.markdown import code, table


def parameters(strategy: str, *without: str) -> str:
    """Its table of parameters, less those of the other strategies named."""
    classes = strategy_classes()
    elsewhere = {name for other in ("uniform", *without) for name in classes[other].model_fields}
    rows = [
        (code(name), f"{field.default:g}" if type(field.default) is float else str(field.default), text)
        for name, field in classes[strategy].model_fields.items()
        if name not in elsewhere and (text := field.description)
    ]
    return table(("Parameter", "Default", "Meaning"), rows)


def metrics() -> str:
    rows = []
    for metric in vars(declared).values():
        if isinstance(metric, MetricWrapperBase):
            (family,) = metric.describe()
            name = family.name + "_total" * (family.type == "counter")
            rows.append((code(name), family.type, ", ".join(metric._labelnames), family.documentation))
    return table(("Metric", "Type", "Labels", "Meaning"), rows)
