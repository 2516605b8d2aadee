"""The hub's database: its tables, and what writes and reads them."""
