"""Texts, a question and a budget in; spans out. Knows no HTTP, YAML or messages.

`engine.Kernel` is the entry point. `options` holds its argument types and imports nothing heavy.
"""
