"""The derived rows and their roll-ups, in SQL that both SQLite and PostgreSQL run."""
