"""The checks that try many scenarios: how those are made, played, judged, shrunk and replayed."""
