"""Turns counts from every worker and replica into windows, alarms and history."""
