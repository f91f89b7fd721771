"""What a test gets back: logs, results, pages and raised failures."""
