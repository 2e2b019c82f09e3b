"""Turns documents into text, and pictures into what a model can be shown.

The server uses `service.Documents`, and the values in `result`. All the rest runs in a capped worker process, which
alone loads the heavy libraries.
"""
