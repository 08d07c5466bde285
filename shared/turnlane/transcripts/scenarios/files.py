"""Finds scenario files, and checks all of them before any scenario is run."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple, Self

from pydantic import ValidationError

from turnlane.core.errors import InvalidRequest
from turnlane.core.jsonio import Json, clean_text
from turnlane.core.validation import first_problem
from turnlane.transcripts.problems import printable
from turnlane.transcripts.scenarios import yaml_values
from turnlane.transcripts.scenarios.format import Scenario
from turnlane.transcripts.scratch import scratch_database

MAX_FILE_BYTES = 64 * 2**20
_PROBLEMS_SHOWN = 20
_TEXTS: set[tuple[str, ...]] = {("name",), ("instructions",)}
_TEXTS |= {("turns", name) for name in ("user", "event", "instructions")}
_TEXTS |= {("turns", "expect", name) for name in ("says", "never_says", "matches")}
_TEXTS |= {("turns", "simulate", "goal"), ("turns", "expect", "judge", "asks")}


class FiledScenario(NamedTuple):
    file: str
    # The line of each value, by its dotted path.
    lines: dict[str, int]
    # As the API takes it.
    body: Json

    def line(self, path: str = "") -> int:
        """The line of the value at a dotted path.

        The path is of the long form. A file that uses a short form lacks some of its steps, such as the index of a lone
        item.
        """
        written = ""
        for step in path.split("."):
            if (longer := f"{written}.{step}".lstrip(".")) in self.lines:
                written = longer
        return self.lines[written]

    def place(self, path: str = "") -> str:
        return f"{self.file}:{self.line(path)}"


class ScenarioFiles:
    """Every scenario of these files and folders, kept on disk. Raises InvalidRequest if any cannot be used."""

    def __init__(self, paths: Iterable[str | Path]) -> None:
        self._db = scratch_database()
        self._db.execute("CREATE TABLE scenarios (filed TEXT)")
        self.count = 0
        try:
            self.paths = list(
                {file.resolve(): file for path in paths for file in _files_in(Path(path))}.values()
            )
            problems = [problem for file in self.paths for problem in self._read(file)]
            if more := problems[_PROBLEMS_SHOWN:]:
                problems[_PROBLEMS_SHOWN:] = [f"And {len(more):,} more."]
            if problems:
                raise InvalidRequest("\n".join(map(printable, problems)), code="bad_scenario")
        except InvalidRequest:
            self._db.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._db.close()

    def __iter__(self) -> Iterator[FiledScenario]:
        for (filed,) in self._db.execute("SELECT filed FROM scenarios ORDER BY rowid"):
            yield FiledScenario(*json.loads(filed))

    def _read(self, path: Path) -> Iterator[str]:
        """Keep a file's scenarios, and yield its problems."""
        name, found = clean_text(str(path)), 0
        try:
            if path.stat().st_size > MAX_FILE_BYTES:
                yield f"{name}: it is over the limit of {MAX_FILE_BYTES >> 20} MiB. Split it."
                return
            with path.open("rb") as stream:
                for value, lines in yaml_values.documents(stream, _is_text):
                    if value is None:
                        continue
                    found += 1
                    if isinstance(value, dict):
                        value.setdefault("name", clean_text(path.stem) + (f" {found}" if found > 1 else ""))
                    dotted = {".".join(map(str, place)): line for place, line in lines.items()}
                    yield from self._keep(FiledScenario(name, dotted, value))
            if not found:
                yield f"{name}:1: it has no scenario."
        except yaml_values.BadYaml as error:
            yield f"{name}:{error.line}: {error.cause}."
        except OSError as error:
            yield f"{name}: it cannot be read: {error.strerror}."

    def _keep(self, filed: FiledScenario) -> Iterator[str]:
        try:
            body = Scenario.model_validate(filed.body).to_json()
        except ValidationError as error:
            path, problem = first_problem(error)
            yield f"{filed.place(path)}: {_subject(path)} {problem.replace('?.', '?')}"
            return
        self._db.execute("INSERT INTO scenarios VALUES (?)", (json.dumps(filed._replace(body=body)),))
        self.count += 1


def _subject(path: str) -> str:
    *_, before, last = ["", *path.split(".")]
    if not last:
        return "this scenario"
    return (
        ("this turn" if before == "turns" else f'this item of "{before}"')
        if last.isdecimal()
        else f'"{last}"'
    )


def _is_text(path: yaml_values.Path) -> bool:
    return tuple(step for step in path if isinstance(step, str)) in _TEXTS


def _files_in(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    files = sorted(
        file
        for file in path.rglob("*")
        if file.suffix.lower() in (".yaml", ".yml")
        and not any(part.startswith(".") for part in file.relative_to(path).parts)
        and not file.is_dir()
    )
    if not files:
        raise InvalidRequest(f"{path} has no .yaml or .yml file.", code="bad_scenario")
    return files
