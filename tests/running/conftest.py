import pytest

from tests.running.project import Project


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path)
    yield project
    for up in project.started:
        up.stop()
        print(up.log())
