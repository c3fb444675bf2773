"""docker/check.sh looks at the built images, but is too slow to run with the tests."""

import re
import tomllib

from helpers import ROOT


def parse_package_names(requirements):
    return {re.match(r"[\w.-]+", line)[0].lower() for line in requirements}


def test_the_images_pin_every_dependency():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert parse_package_names(project["dependencies"]) <= parse_package_names(
        (ROOT / "docker/pins/pip.txt").read_text().split()
    )
