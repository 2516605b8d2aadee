"""The protocol revisions that `check` speaks, newest first."""

MODERN = "2026-07-28"
LEGACY_REVISIONS = ("2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05")
REVISIONS = (MODERN, *LEGACY_REVISIONS)
