"""What these tests add to the common stack."""

FILES = {}


def chatting(model):
    agent = f'engine = "openai"\nmodel = "stand-in"\nbase_url = "{model.url}"\n'
    return f"""
[agents.chat]
{agent}
[agents.hasty]
{agent}on_busy = "reject"
[agents.private]
{agent}tenants = ["acme"]
[agents.tooled]
{agent}tools = ["platform:python_version"]
"""


def _reporting(model):
    """An agent with callbacks. The model server takes any POST, so it is their receiver too."""
    agent = f'engine = "openai"\nmodel = "stand-in"\nbase_url = "{model.url}"\n'
    return f'[agents.reporting]\n{agent}callback_url = "{model.url}/callbacks"\n'


def config(stand_ins):
    return chatting(stand_ins.model) + _reporting(stand_ins.model)
