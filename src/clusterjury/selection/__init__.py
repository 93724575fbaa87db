"""Propose candidates, weigh the evidence and reach a verdict."""
