"""The test suite, which mirrors the package."""
