"""Outcomes as JUnit XML, with one test case for each scenario."""

import tempfile
from collections import Counter
from collections.abc import Iterator
from typing import Self
from xml.etree.ElementTree import Element, SubElement, tostring
from xml.sax.saxutils import quoteattr

from turnlane.transcripts.problems import printable
from turnlane.transcripts.scenarios.outcomes import Outcome


class JunitReport:
    """Gathers outcomes, and writes them as XML.

    The totals come first in the file, so the cases wait on disk. An outcome has no character that XML forbids.
    """

    def __init__(self) -> None:
        self._cases = tempfile.TemporaryFile("w+", encoding="utf-8")  # noqa: SIM115
        self._counts = Counter(tests=0, failures=0, errors=0)
        self._seconds = 0.0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._cases.close()

    def add(self, outcome: Outcome) -> None:
        file, line = printable(outcome.filed.file), str(outcome.filed.line())
        case = Element(
            "testcase", name=outcome.name, classname=file, file=file, line=line, time=f"{outcome.seconds:.3f}"
        )
        properties = SubElement(case, "properties")
        for name in ("runs", "passed"):
            SubElement(properties, "property", name=name, value=str(getattr(outcome, name)))
        if outcome.problem:
            kind = "failure" if outcome.is_broken else "error"
            SubElement(case, kind, message=outcome.problem).text = f"{outcome.title}\n{outcome.conversation}"
            self._counts[f"{kind}s"] += 1
        self._counts["tests"] += 1
        self._seconds += outcome.seconds
        self._cases.write(tostring(case, encoding="unicode") + "\n")

    def render(self, agent: str) -> Iterator[str]:
        totals = (
            " ".join(f'{name}="{count}"' for name, count in self._counts.items())
            + f' time="{self._seconds:.3f}"'
        )
        yield f'<?xml version="1.0" encoding="utf-8"?>\n<testsuites {totals}>\n'
        yield f"<testsuite name={quoteattr(printable(agent))} {totals}>\n"
        self._cases.seek(0)
        yield from self._cases
        yield "</testsuite>\n</testsuites>\n"
