"""Deliberation and consensus."""
