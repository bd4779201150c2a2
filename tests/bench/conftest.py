from pathlib import Path

import pytest
from support.command import output_of
from support.paths import BUILD, ROOT


@pytest.fixture(scope="session")
def lossy_plugin(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lossy")
    honest = next((BUILD / "lib" / "jobcache").rglob("file.so"))
    flags = ("-shared", "-fPIC", f"-I{ROOT}/plugins/sdk/include", f'-DFILE_PLUGIN="{honest}"')
    output_of("cc", *flags, Path(__file__).with_name("lossy.c"), "-o", folder / "lossy.so")
    return folder
