"""Spans, out of whichever container holds them: OTLP, Tempo, Jaeger, a platform's or a list."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from goldgate.system.files.json import digest
from goldgate.traces.platforms import LOST_SPANS, as_flat_spans, is_platform_record, trace_id_of
from goldgate.traces.values import as_dict, as_list, as_text, first

_CONTAINERS = (
    *("resourceSpans", "scopeSpans", "instrumentationLibrarySpans", "batches", "spans"),
    *("resource_spans", "scope_spans", "instrumentation_library_spans"),
    *("resourceLogs", "scopeLogs", "resource_logs", "scope_logs"),
    *("data", "trace", "traces", "result"),
    *("observations", "runs", "child_runs", "post", "patch"),
)
_ANY_CONTAINER = frozenset(_CONTAINERS)
_BOOKKEEPING = ("total", "limit", "offset", "errors", "metrics", "meta", "cursors")
_ENVELOPE = ("error", "code", "status", "message", "msg", "detail", "success", "ok")
_SPAN_ID = ("spanId", "spanID", "span_id")
_TRACE_ID = ("traceId", "traceID", "trace_id")
_PARENT_ID = ("parentSpanId", "parent_span_id", "parentSpanID", "parent_id")
_SCALARS = ("stringValue", "string_value", "boolValue", "bool_value", "bytesValue")
_NUMBERS = ("intValue", "int_value", "doubleValue", "double_value")
_START, _END = ("start_time", "startTime"), ("end_time", "endTime")
_NANOSECOND_START = ("startTimeUnixNano", "start_time_unix_nano")
_NANOSECOND_END = ("endTimeUnixNano", "end_time_unix_nano")
_DROPPED = (
    *("droppedAttributesCount", "dropped_attributes_count", "dropped_attributes"),
    *("droppedEventsCount", "dropped_events_count", "dropped_events"),
    *("otel.dropped_attributes_count", "otel.dropped_events_count"),
)
# What a list in an export may hold besides spans and their containers.
_NO_SPANS = frozenset({"logRecords", "log_records", "resourceMetrics", "resource_metrics"})
_AGENT_NAMESPACES = ("gen_ai.", "llm.", "ai.", "openinference.", "tool.")
_DEFAULT_ATTRIBUTE_LIMIT = 128
_PARENT_IS_REMOTE = 0x200
_END_OF_TIME = 2**64
_YEAR_2100 = 4_102_444_800 * 10**9

SpanKey = tuple[str, str]
"""A trace's id and a span's id."""


@dataclass(slots=True, eq=False)
class Span:
    key: SpanKey
    parent_id: str
    name: str
    start: int
    end: int
    """Times are in nanoseconds."""
    attributes: dict[str, Any]
    events: list[tuple[str, dict[str, Any]]] = field(default_factory=list)
    """The span's own events and the log records that name it: a name, and fields."""
    has_ended: bool = True
    has_remote_parent: bool = False
    """The export says that the parent is in another process, so its absence is no loss."""
    dropped_content: bool = False
    """The tracer threw away attributes or events of this span, to keep within its limits."""
    lost_spans: bool = False
    """The export refers to spans that it lacks, or holds some that cannot be read."""

    def fingerprint(self) -> str:
        return digest([self.key, self.name, self.start, self.attributes])

    def described(self) -> dict[str, Any]:
        """Return the span as a `trace` check sees it, the same for every container."""
        return {
            "id": self.key[1],
            "parent_id": self.parent_id or None,
            "name": self.name,
            "duration_s": (self.end - self.start) / 1e9,
            "attributes": self.attributes,
        }


def read_spans(trace: Any) -> list[Span]:
    """Return the trace's spans by start time, each once, or none if it is no trace of spans."""
    holders: list[dict[str, Any]] = []
    platform_records: list[dict[str, Any]] = []
    has_unreadable_items = False
    for holder, is_listed in _holders(trace):
        if is_platform_record(holder) and holder.keys().isdisjoint(_SPAN_ID):
            platform_records.append(holder)
        else:
            holders.append(holder)
            has_unreadable_items |= is_listed and _is_unreadable(holder)
    holders += as_flat_spans(platform_records)

    unit = _unit(holders)
    spans: dict[SpanKey, Span] = {}
    for holder in holders:
        key = _span_key(holder)
        if key and key not in spans:
            spans[key] = _span(key, holder, unit)
    for holder in holders:
        for record in _log_records(holder):
            if span := spans.get(_key(record)):
                span.events.append(_event(record))

    ordered = sorted(spans.values(), key=lambda span: span.start)
    if ordered and has_unreadable_items:
        ordered[-1].lost_spans = True
    if not any(span.has_ended for span in ordered):  # This export does not give ends at all.
        for span in ordered:
            span.has_ended = True
    return ordered


def _is_unreadable(item: dict[str, Any]) -> bool:
    """Return True if an item that stands among spans is neither one nor a container of them."""
    if _span_key(item) or not _NO_SPANS.isdisjoint(item):
        return False
    return not any(isinstance(item.get(name), list | dict) for name in _CONTAINERS)


def _log_records(holder: dict[str, Any]) -> list[dict[str, Any]]:
    return [as_dict(record) for record in as_list(first(holder, "logRecords", "log_records"))]


def parts_by_trace(export: Any) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield each span and log record with its trace's id. A list of them is a trace again."""
    for holder, _ in _holders(export):
        for record in _log_records(holder):
            yield _key(record)[0], {"logRecords": [record]}
        if key := _span_key(holder):
            yield key[0], holder
        elif is_platform_record(holder):
            yield trace_id_of(holder), {k: v for k, v in holder.items() if k != "child_runs"}


def is_empty_export(trace: Any) -> bool:
    """Return True if this is how a backend says that it has no spans yet, like `data: []`."""
    if not isinstance(trace, dict) or not trace.keys() <= {*_CONTAINERS, *_BOOKKEEPING}:
        return False
    return all(
        not trace[name] or is_empty_export(trace[name]) for name in _CONTAINERS if name in trace
    )


def is_error_reply(trace: Any) -> bool:
    """Return True for an error in the place of a trace, like `{"code": 404, "data": null}`."""
    if not isinstance(trace, dict) or not trace.keys() <= {*_CONTAINERS, *_BOOKKEEPING, *_ENVELOPE}:
        return False
    if any(trace.get(name) for name in _CONTAINERS):
        return False
    statuses = (_number(trace.get(name)) or 0 for name in ("code", "status"))
    return (
        bool(trace.get("error") or trace.get("errors"))
        or any(status >= 400 for status in statuses)
        or any(trace.get(name) is False for name in ("success", "ok"))
        or any(trace.get(name, ...) is None for name in ("data", "trace"))
    )


def _holders(trace: Any) -> Iterator[tuple[dict[str, Any], bool]]:
    """Yield each object on the way from the top to the spans, and whether it is a list's item."""
    waiting = [(trace, False)]
    while waiting:
        value, is_listed = waiting.pop()
        if isinstance(value, list):
            waiting += [(item, True) for item in reversed(value)]
        elif isinstance(value, dict):
            yield value, is_listed
            if not _ANY_CONTAINER.isdisjoint(value):
                waiting += [(value[name], False) for name in _CONTAINERS if name in value]


def _span_key(fields: dict[str, Any]) -> SpanKey | None:
    if "name" not in fields and "operationName" not in fields:
        return None
    trace_id, span_id = _key(fields)
    return (trace_id, span_id) if span_id else None


def _key(fields: dict[str, Any]) -> SpanKey:
    ids = as_dict(fields.get("context")) or fields  # Where the Python SDK's own JSON has them.
    return _id(first(ids, *_TRACE_ID)), _id(first(ids, *_SPAN_ID))


def _id(value: Any) -> str:
    return str(value) if isinstance(value, str | int) else ""


def _span(key: SpanKey, fields: dict[str, Any], unit: int) -> Span:
    start, end = _times(fields, unit)
    recorded = _attributes(first(fields, "attributes", "tags"))
    events = [as_dict(each) for each in as_list(first(fields, "events", "span_events", "logs"))]
    flags = int(_number(fields.get("flags")) or 0)
    return Span(
        key,
        parent_id=_parent_id(fields),
        name=as_text(first(fields, "name", "operationName")),
        start=start,
        end=max(start, end or 0),
        attributes=_moved_attributes(fields) | recorded,
        events=[_event(event) for event in events],
        has_ended=end is not None,
        has_remote_parent=bool(flags & _PARENT_IS_REMOTE),
        dropped_content=_dropped_content(fields, recorded, events),
        lost_spans=fields.get(LOST_SPANS) is True
        or (not recorded and _has_stray_attributes(fields)),
    )


def _times(fields: dict[str, Any], unit: int) -> tuple[int, int | None]:
    """Return a span's start and end. The end is None where it is not given."""
    if "operationName" in fields:  # Jaeger counts microseconds.
        start = _time(fields.get("startTime"), 1000)
        return start, start + _time(fields.get("duration"), 1000)
    if first(fields, *_NANOSECOND_START) is not None:
        start, end, unit = first(fields, *_NANOSECOND_START), first(fields, *_NANOSECOND_END), 1
    else:
        start, end = first(fields, *_START), first(fields, *_END)
    if end is None:
        return _time(start, unit), None
    return _time(start, unit), _time(end, unit)


def _parent_id(fields: dict[str, Any]) -> str:
    parent_id = _id(first(fields, *_PARENT_ID))
    references = [as_dict(each) for each in as_list(fields.get("references"))]
    if not parent_id and references:
        closest = min(references, key=lambda each: each.get("refType") != "CHILD_OF")
        parent_id = _key(closest)[1]
    is_null_id = len(parent_id) >= 16 and not parent_id.strip("0x")
    return "" if is_null_id else parent_id


def _moved_attributes(fields: dict[str, Any]) -> dict[str, Any]:
    """Return, as attributes, what some containers keep beside them: the kind and the status."""
    attributes = {}
    if kind := as_text(fields.get("span_kind")):  # As Phoenix does.
        attributes["openinference.span.kind"] = kind
    status = as_dict(fields.get("status")) or fields
    if first(status, "code", "status_code") in (2, "ERROR", "STATUS_CODE_ERROR"):
        description = first(status, "message", "description", "status_message")
        attributes["otel.status_code"] = "ERROR"
        attributes["otel.status_description"] = as_text(description)
    return attributes


def _has_stray_attributes(fields: dict[str, Any]) -> bool:
    """Return True if a span has a model's or a tool's attributes in a field that is not read."""
    for name, value in fields.items():
        keys = () if name in _ANY_CONTAINER else _attributes(value)
        if any(key.startswith(_AGENT_NAMESPACES) for key in keys):
            return True
    return False


def _dropped_content(
    fields: dict[str, Any], attributes: dict[str, Any], events: list[dict[str, Any]]
) -> bool:
    for holder in (fields, attributes, *events):
        if any(_number(holder[name]) for name in _DROPPED if name in holder):
            return True
    # Some exporters leave the count out. A span that is exactly full has probably overflowed.
    is_counted = not fields.keys().isdisjoint(_DROPPED)
    return not is_counted and len(attributes) == _DEFAULT_ATTRIBUTE_LIMIT


def _unit(holders: list[dict[str, Any]]) -> int:
    """Return the nanoseconds in a flat list's unit, the largest that gives times before 2100."""
    starts = (_number(first(fields, *_START)) for fields in holders)
    latest = max((start for start in starts if start is not None), default=0)
    return next((unit for unit in (10**9, 10**6, 10**3) if latest * unit < _YEAR_2100), 1)


def _number(value: Any) -> float | None:
    if value is None or (isinstance(value, str) and ":" in value):
        return None
    try:
        number = int(value) if isinstance(value, int) or str(value).isdecimal() else float(value)
    except (TypeError, ValueError):
        return None
    return number if abs(number) < _END_OF_TIME else None


def _time(value: Any, unit: int = 1) -> int:
    """Convert a number or an ISO 8601 time to nanoseconds. What is neither counts as 0."""
    if (number := _number(value)) is not None:
        return round(number * unit)
    try:
        moment = datetime.fromisoformat(value)
        return round(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() * 1e6) * 1000
    except (TypeError, ValueError, OverflowError):
        return 0


def _event(record: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    fields = _attributes(first(record, "attributes", "fields"))
    name = first(record, "name", "eventName", "event_name") or first(fields, "event.name", "event")
    return as_text(name), fields | as_dict(_value(record.get("body")))


def _attributes(value: Any) -> dict[str, Any]:
    if isinstance(value, dict):
        return value
    pairs = map(as_dict, as_list(value))
    return {as_text(pair.get("key")): _value(pair.get("value")) for pair in pairs}


def _value(value: Any) -> Any:
    """Take a value out of OTLP's typed wrapper. Jaeger's values have no wrapper."""
    if not isinstance(value, dict):
        return value
    if (array := first(value, "arrayValue", "array_value")) is not None:
        return [_value(item) for item in as_list(as_dict(array).get("values"))]
    if (pairs := first(value, "kvlistValue", "kvlist_value")) is not None:
        return _attributes(as_dict(pairs).get("values"))
    if (number := first(value, *_NUMBERS)) is not None:
        # JSON for protobuf writes a 64-bit integer as text.
        digits = as_text(number).removeprefix("-")
        return int(number) if digits.isdecimal() and len(digits) <= 20 else number
    return next((value[name] for name in _SCALARS if name in value), None)
