"""The tests that need no framework: ``python -m unittest tests.core``. A new folder of tests is one of them."""

from pathlib import Path

TESTS = Path(__file__).parent

# Each of these is run by a tox environment of its own.
RUN_ELSEWHERE = {"benchmarks", "corpus", "databases", "http", "routes", "stacks", "web"}


def load_all_but(loader, left_out):
    suite = loader.suiteClass()
    for path in sorted(TESTS.iterdir()):
        if path.stem in left_out:
            continue
        if path.match("test_*.py"):
            suite.addTests(loader.loadTestsFromName(f"tests.{path.stem}"))
        elif (path / "__init__.py").exists():
            suite.addTests(loader.discover(str(path), top_level_dir=str(TESTS.parent)))
    return suite


def load_tests(loader, tests, pattern):
    return load_all_but(loader, RUN_ELSEWHERE)
