"""Decide what each column of an input holds."""
