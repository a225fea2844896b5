"""ODK Validate, which opens an XForm with the engine of ODK Collect. It comes with pyxform, and needs Java."""

import shutil
import subprocess

import pytest
from pyxform.validators.odk_validate import ODK_VALIDATE_PATH


def refused_by_odk_validate(xforms, folder):
    """The names of the `xforms` that it refuses. One run takes them all, since starting Java is the slow part."""
    if not shutil.which("java"):
        pytest.skip("Java is not installed")
    paths = {name: folder / f"{number}.xml" for number, name in enumerate(xforms)}
    for name, path in paths.items():
        path.write_bytes(xforms[name])
    command = ["java", "-Djava.awt.headless=true", "-XX:TieredStopAtLevel=1", "-jar", ODK_VALIDATE_PATH]
    output = subprocess.run([*command, *paths.values()], stdout=subprocess.PIPE, stderr=subprocess.STDOUT).stdout
    report = output.decode(errors="replace")
    print(report)
    assert report.count("Validating: ") == len(paths)
    failed = report.partition("The following files failed validation:")[2].splitlines()
    return {name for name, path in paths.items() if str(path) in failed}
