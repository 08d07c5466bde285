"""Suspending a `Child` with all that it started, as a paused machine would."""

import signal

from turnlane.cli.embedded.child import Child, family, send_signal


def freeze(child):
    child.process.send_signal(signal.SIGSTOP)  # First, so that it starts no child that we would miss.
    if child.alive:
        send_signal(family(child.pid), signal.SIGSTOP)


def thaw(child):
    if child.alive:
        send_signal(family(child.pid), signal.SIGCONT)


class FreezableChild(Child):
    freeze = freeze
    thaw = thaw
