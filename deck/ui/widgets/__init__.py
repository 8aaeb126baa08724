"""Widgets take view models and post messages."""
