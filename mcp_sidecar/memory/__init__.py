"""What outlives a process: in the audit store, and across replicas in Valkey or Redis."""
