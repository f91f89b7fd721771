"""Tests of the catalog, watches and faults, and the helpers that they share."""


def payloads(log, type, field):
    """Return one field of each event of a type."""
    return [event.payload[field] for event in log.select(type)]


def outcomes(log):
    """Return the calls' events as ``invoked get_order`` and so on."""
    calls = [event for event in log if event.type.startswith(("tool.", "model."))]
    return [f"{event.type.partition('.')[2]} {event.payload['tool']}" for event in calls]


def attempt(function, *args, **kwargs):
    """Return what a call returns, or the exception that it raises."""
    try:
        return function(*args, **kwargs)
    except Exception as error:
        return error
