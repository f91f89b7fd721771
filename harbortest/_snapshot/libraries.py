"""What the objects of other libraries hold. No reader runs a query or uses anything up.

Private attributes are read with no fallback, so that a renamed one is an error and not an empty value.
"""

import sys
from collections.abc import Callable
from typing import Any, TypeAlias

from .classes import attributes, class_names, has_private_data
from .http.requests import REQUESTS
from .http.responses import RESPONSES, read_response
from .values import Opaque, Secret, Unread

Reader: TypeAlias = Callable[[Any], Any]
"""Gives what an object holds. The result is snapshotted in turn."""

_LARGEST_NUMERIC_ARRAY = 100_000


def _not_evaluated(query: Any) -> Unread:
    return Unread(type(query), "Reading it would run a query. Evaluate it in the run, as list(rows) does.")


def pending(future: Any) -> Unread:
    """Stand for a result that is still to come."""
    return Unread(
        type(future), "It had not finished when the run ended. Wait for it in the run, and return its result."
    )


def _future(future: Any) -> object:
    if not future.done():
        return pending(future)
    # Asking an asyncio future for its exception would silence the warning that nobody did.
    if future.cancelled():
        return None
    return future._exception or future.result()


def _pydantic(model: Any) -> object:
    fields = {**model.__dict__, **(getattr(model, "__pydantic_extra__", None) or {})}
    if has_private_data(type(model)):
        fields.update(getattr(model, "__pydantic_private__", None) or {})
    return fields


def _secret(secret: Any) -> Secret:
    return Secret(secret.get_secret_value())


def _array(array: Any) -> object:
    if array.dtype.kind in "biufc" and array.size > _LARGEST_NUMERIC_ARRAY:
        return f"<{array.dtype} array of shape {array.shape}>"
    return array.tolist()


def _with_index(index: Any, columns: dict[Any, Any]) -> dict[Any, Any]:
    if type(index).__name__ == "RangeIndex":  # It only numbers the rows.
        return columns
    return {"index": index, "columns": columns}


def _frame(frame: Any) -> object:
    columns: dict[Any, list[Any]] = {}
    for name, column in frame.items():  # Two columns may have one name.
        columns.setdefault(name, []).extend(column.tolist())
    return _with_index(frame.index, columns)


def _django_row(row: Any) -> dict[str, Any]:
    fields = attributes(row, with_private=True)
    related = {**fields.pop("_state").fields_cache, **fields.pop("_prefetched_objects_cache", {})}
    return {**fields, **related}


def _django_rows(rows: Any) -> object:
    if rows._result_cache is None:
        return _not_evaluated(rows)
    return rows._result_cache


def _django_lazy_object(lazy: Any) -> object:
    wrapped = object.__getattribute__(lazy, "_wrapped")
    if type(wrapped) is object:
        return _not_evaluated(lazy)
    return wrapped


def _django_lazy_text(lazy: Any) -> object:
    """Give what the text is made from, since making it could run a query."""
    held = vars(lazy)
    parts = [*held.get("_args", held.get("_proxy____args")), *held.get("_kw", held.get("_proxy____kw")).values()]
    if len(parts) == 1:
        return parts[0]
    return parts


def _sqlalchemy_result(result: Any) -> object:
    """Give the rows that are left. Its query has run, so they are fetched into its own buffer and stay there."""
    if not result._yield_per and "sqlalchemy.IteratorResult" in class_names(type(result)):
        rows = list(result.iterator)
        result.iterator = iter(rows)
        return rows
    if not result._yield_per:
        cursors = sys.modules["sqlalchemy.engine.cursor"]
        if type(result.cursor_strategy) is cursors.CursorFetchStrategy:
            result.cursor_strategy = cursors.FullyBufferedCursorFetchStrategy(result.cursor)
        if type(result.cursor_strategy) is cursors.FullyBufferedCursorFetchStrategy:
            return list(result.cursor_strategy._rowbuffer)
    if result._soft_closed:
        return []
    return Unread(type(result), "Its rows are streamed. Return result.all().")


def _sqlalchemy_statement(statement: Any) -> object:
    compiled = statement.compile()
    return {"sql": str(compiled), "parameters": compiled.params}


def _row(columns: list[str], row: Any) -> object:
    if len(set(columns)) < len(columns):  # A join may repeat a name, and a dict would lose one of the values.
        return tuple(row)
    return dict(zip(columns, row, strict=True))


def _cookies(jar: Any) -> object:
    return {"cookies": [(cookie.name, cookie.value) for cookie in jar]}


def _element(element: Any) -> object:
    own = {"tag": element.tag, "attributes": element.attrib, "text": element.text, "tail": element.tail}
    return {**own, "children": list(element)}


READERS: dict[str, Reader] = {
    **dict.fromkeys(RESPONSES, read_response),
    **REQUESTS,
    "_asyncio.Future": _future,
    "aiohttp.FormData": lambda form: [(options["name"], value) for options, _, value in form._fields],
    "array.array": lambda array: array.tolist(),
    "asyncio.Future": _future,
    "celery.AsyncResult": pending,
    "celery.EagerResult": lambda result: {"state": result._state, "result": result._result},
    "concurrent.Future": _future,
    "django.FieldFile": lambda file: file.name,
    "django.LazyObject": _django_lazy_object,
    "django.Model": _django_row,
    "django.Promise": _django_lazy_text,
    "django.QuerySet": _django_rows,
    "django.RawQuerySet": _django_rows,
    "email.Message": lambda mail: {"headers": mail._headers, "body": mail._payload},
    "harbortest.Event": lambda event: {"type": event.type, "identity": event.identity, "payload": event._data},
    "harbortest.Proxy": lambda proxy: proxy._harbortest_target,
    "harbortest.Run": lambda run: {"identity": run.identity, "run_id": run.run_id},
    "http.CookieJar": _cookies,
    "http.Morsel": lambda cookie: {"cookie": cookie.OutputString()},
    "httpx.Cookies": lambda cookies: _cookies(cookies.jar),
    "httpx2.Cookies": lambda cookies: _cookies(cookies.jar),
    "numpy.generic": _array,
    "numpy.ndarray": _array,
    "pandas.DataFrame": _frame,
    "pandas.ExtensionArray": list,
    "pandas.Index": lambda index: index.tolist(),
    "pandas.NAType": lambda missing: Opaque(type(missing)),
    "pandas.Series": lambda series: _with_index(series.index, {series.name: series.tolist()}),
    "pydantic.BaseModel": _pydantic,
    "pydantic.Secret": _secret,
    "pydantic.SecretBytes": _secret,
    "pydantic.SecretStr": _secret,
    "re.Match": lambda found: [found[0], *found.groups()],
    "re.Pattern": lambda pattern: pattern.pattern,
    "sqlalchemy.ClauseElement": _sqlalchemy_statement,
    "sqlalchemy.FilterResult": lambda result: _sqlalchemy_result(result._real_result),
    "sqlalchemy.Query": _not_evaluated,
    "sqlalchemy.Result": _sqlalchemy_result,
    "sqlalchemy.Row": lambda row: _row(row._fields, row),
    "sqlite3.Row": lambda row: _row(row.keys(), row),
    "starlette.Secret": lambda secret: Secret(str(secret)),
    "starlette.State": lambda state: state._state,
    "starlette.UploadFile": lambda upload: {"filename": upload.filename, "file": upload.file},
    "tempfile._TemporaryFileWrapper": lambda temporary: {"name": temporary.name, "file": temporary.file},
    "xml.Element": _element,
}

QUEUES: dict[str, Reader] = {
    "asyncio.Queue": lambda queue: list(queue._queue),
    "queue.Queue": lambda queue: list(queue.queue),
}
"""These are read only in a run's output. Elsewhere a queue is a channel that callers share."""

PROXIES = {"django.FieldFile", "django.LazyObject", "django.Promise", "harbortest.Proxy"}
"""These are equal to what they stand for."""
