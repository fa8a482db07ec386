"""A scenario: drafting, loading and validation, and its actors on the site."""
