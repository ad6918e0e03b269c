"""Proofs that no change within a radius can change a row's answer."""

from weald.analysis.verification.verifier import TIME_LIMIT, Verification, Verifier

__all__ = ["TIME_LIMIT", "Verification", "Verifier"]
