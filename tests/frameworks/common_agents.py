"""What these tests add to the common stack."""

from pathlib import Path

FILES = {"redacting_graph.py": Path(__file__).with_name("redacting_graph.py").read_text()}


def config(_):
    return '[agents.redacting]\nengine = "langgraph"\ntarget = "redacting_graph:graph"\n'
