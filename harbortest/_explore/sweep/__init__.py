"""``assertSurvivesFaults``: the test's own function, called once for each way in which a call can fail."""
