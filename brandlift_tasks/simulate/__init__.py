"""Seeded campaigns, logs and user paths whose true effect is known."""
