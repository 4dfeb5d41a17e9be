import io
from contextlib import suppress

import numpy as np
import pytest
from scipy.io import savemat

from datasets.formats.inbound.matlab import read_variables
from ftsite.errors import UserError

NAMES = ["sky", "", "caf\xe9 窗"]


def encode_mat(values, compressed=False):
    buffer = io.BytesIO()
    arrays = {"other": {"a": 1}, "S": values, "names": np.array(NAMES, object), "rows": ["ab", "c"]}
    savemat(buffer, arrays, do_compression=compressed)
    return buffer.getvalue()


@pytest.mark.parametrize("compressed", [False, True])
@pytest.mark.parametrize("dtype", ["u1", "u2", "i4", "i8", "f4", "f8"])
def test_read_variables_reads_scipy_output(dtype, compressed):
    values = np.arange(15, dtype=dtype).reshape(3, 5)
    variables = read_variables(encode_mat(values, compressed), {"S", "names", "rows"})
    assert np.array_equal(variables.pop("S"), values)
    assert variables == {"names": NAMES, "rows": ["ab", "c "]}


def test_read_variables_raises_only_user_error_for_corrupt_file():
    data, success_count = encode_mat(np.eye(3)), 0
    for offset in range(len(data)):
        with suppress(UserError):
            read_variables(data[:offset] + b"\xf7" + data[offset + 1 :], {"S", "names"})
            success_count += 1
    assert 0 < success_count < len(data)
