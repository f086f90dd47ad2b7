import os
import signal
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")
# A background job ignores Ctrl-C, and would pass that on to the commands that tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)
# Commands that tests start import this checkout too, and so share its compiled kernels.
os.environ["PYTHONPATH"] = str(Path(__file__).parents[1])


@pytest.fixture(scope="session")
def data_folder():
    folder = os.environ.get("EVSOLVE_DATA")
    if not folder:
        pytest.skip("EVSOLVE_DATA does not name the folder of public data sets")
    return Path(folder)
