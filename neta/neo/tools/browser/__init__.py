"""Drives Chrome or Chromium over the DevTools protocol, behind --cdp."""
