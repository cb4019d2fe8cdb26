"""The parsing library: from a reply to verdicts on its calls. It knows no protocol, does no I/O and runs no tool.

buffer, patterns   reading text that arrives in pieces
grammars           the five ways in which a call's body is written
formats            each model's markers, as data
schemas            the offered tools: their names, their types and their validation
parser             where a call begins, whether it counts, and whether it may run
"""
