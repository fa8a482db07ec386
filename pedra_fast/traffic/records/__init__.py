"""The stored formats. docs/traffic-records.md describes them."""
