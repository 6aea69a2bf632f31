"""Reads manifests as kubectl does, and explains their mistakes."""
