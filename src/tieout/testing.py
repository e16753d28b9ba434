"""Assertions for tests."""
