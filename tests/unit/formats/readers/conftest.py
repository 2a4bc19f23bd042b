import pytest

from incommon.config.reading import ReadTuning


@pytest.fixture(params=[ReadTuning(), ReadTuning(chunk_bytes=40)], ids=["one chunk", "many chunks"])
def tuning(request):
    return request.param
