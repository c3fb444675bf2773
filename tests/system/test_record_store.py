"""The temporary store of a set's estimates."""

from hypothesis import given
from hypothesis import strategies as st

from caffe_intrinsic.system.record_store import RecordStore


@given(st.lists(st.tuples(st.integers(0, 5), st.integers(0, 9000))))
def test_the_store_behaves_as_a_dictionary(writes):
    store = RecordStore()
    expected = {}
    for index, size in writes:
        store[index] = expected[index] = bytes([index]) * size
        assert {key: store[key] for key in store.list_indices()} == expected
    assert 6 not in store
