"""One playing of a scenario, and the loop that plays many. Every check is built on these."""
