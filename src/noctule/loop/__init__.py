"""Learns from a site's history which scheduler suits it, and keeps a deployment on that one."""
