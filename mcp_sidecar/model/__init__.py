"""The event, outcomes and revisions: what every other package shares."""
