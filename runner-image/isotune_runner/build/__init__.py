"""Turns a candidate into a program. Nothing here touches a device."""
