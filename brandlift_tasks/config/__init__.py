"""A workspace's settings and study files, validated."""
