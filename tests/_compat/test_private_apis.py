"""Each private API that we use, called as we call it. A failure here means that a library has moved one."""

import asyncio
import pickle
import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import dask.array as da
import dask.local
import dask.threaded
import fsspec
import numba
import numpy as np
import pytest
import scipy.stats
import xarray as xr
import zarr
from dask.task_spec import Task
from distributed import Status, as_completed
from numba.extending import intrinsic
from threadpoolctl import ThreadpoolController

import distscore as ds
from distscore._compat import dask as dask_internals
from distscore._compat import distributed as distributed_internals
from distscore._compat import numba as numba_internals
from distscore._compat import zarr as zarr_internals
from distscore._compat.fsspec import reduce_without_configuration
from distscore._compat.scipy import spell_distribution
from distscore._compat.threadpoolctl import release_blas_control
from distscore._compat.xarray import unwrap_zarr_array

PRIVATE = re.compile(
    r"numba\.core|xarray\.(core|conventions|backends)|xr\.(core|conventions|backends)|zarr\.core|original-"
    r"|\.dask\.layers|\.metadata\.|make_array|\._(meta|cache_file|data)\b|asyncio_loop|controlling_thread"
)


def test_private_apis_are_used_nowhere_else():
    package = Path(ds.__file__).parent
    modules = [path for path in package.rglob("*.py") if path.parent.name != "_compat"]
    found = {str(path.relative_to(package)): PRIVATE.search(path.read_text()) for path in modules}
    assert {name: match[0] for name, match in found.items() if match} == {}


class TestDask:
    @pytest.mark.parametrize("options", [{}, {"fancy": False}, {"asarray": False}, {"name": False}], ids=str)
    def test_the_wrapped_array_is_found(self, options):
        stored = zarr.create_array({}, data=np.arange(6.0), chunks=(2,))
        assert dask_internals.wrapped_array(da.from_array(stored, **options)) is stored

    def test_an_array_that_is_more_than_a_view_has_none(self):
        stored = zarr.create_array({}, data=np.arange(6.0), chunks=(2,))
        plain = da.from_array(stored)
        assigned = plain.copy()
        assigned[0] = 1
        with_getitem = da.from_array(stored, getitem=lambda array, box: array[box])
        for lazy in [plain + 1, plain[::-1], plain.persist(), assigned, with_getitem, da.from_array(stored, lock=True)]:
            assert dask_internals.wrapped_array(lazy) is None

    @pytest.mark.parametrize("get", [dask.local.get_sync, partial(dask.threaded.get, num_workers=1)])
    def test_tasks_run_in_order_and_are_reported_to_the_calling_thread(self, get):
        keys = [dask_internals.ordered_key("unit", number) for number in range(12)]
        seen = []
        callbacks = dask_internals.posttask_callbacks(lambda *task: seen.append((*task, threading.get_ident())))
        get({key: Task(key, abs, number) for number, key in enumerate(keys)}, keys, callbacks=callbacks)
        assert seen == [(key, number, threading.get_ident()) for number, key in enumerate(keys)]


class TestDistributed:
    def test_workers_are_described_without_blocking(self, client):
        request = distributed_internals.start_request(client, partial(distributed_internals.describe_workers, client))
        workers = request.result(30)
        assert {address: about["nthreads"] for address, about in workers.items()} == client.nthreads()
        assert all(about["memory_limit"] > 0 for about in workers.values())

    def test_waiting_for_futures_ends_in_time_or_with_one(self, client):
        completed = as_completed(loop=client.loop)
        assert distributed_internals.finished_futures(completed, 0.01) == []
        future = client.submit(abs, -1, pure=False)
        completed.update([future])
        started = time.monotonic()
        assert distributed_internals.finished_futures(completed, 60) == [future]
        assert time.monotonic() - started < 50

    def test_a_queue_job_says_that_it_has_closed(self):
        from dask_jobqueue import SLURMCluster

        job_class = distributed_internals.closable_job_class(SLURMCluster.job_cls)
        job = job_class(scheduler="", name="never submitted", cores=1, memory="1GB")
        asyncio.run(job.close())
        assert job.status == Status.closed


def test_a_file_system_is_reduced_without_its_configuration(monkeypatch):
    monkeypatch.setitem(fsspec.config.conf, "memory", {"secret": "hunter2"})
    system = fsspec.filesystem("memory", own="kept", skip_instance_cache=True)
    assert b"hunter2" in pickle.dumps(system)
    make, arguments = reduce_without_configuration(system)
    assert b"hunter2" not in pickle.dumps(arguments)
    assert make(*arguments).storage_options == {"own": "kept", "secret": "hunter2"}


def test_another_thread_can_set_blas_once_control_is_released():
    blas = ThreadpoolController().select(user_api="blas")

    def counts_after_setting(count):
        with blas.limit(limits=count):
            return {pool["num_threads"] for pool in blas.info()}

    limit = blas.limit(limits=2)
    try:
        release_blas_control()
        with ThreadPoolExecutor(1) as pool:
            assert pool.submit(counts_after_setting, 1).result() == {1}
    finally:
        limit.restore_original_limits()
        release_blas_control()


def doubled(value):
    return 2 * value


class TestNumba:
    def test_code_is_cached_for_each_signature_and_digest(self, tmp_path, monkeypatch):
        monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))

        def compilations(digest):
            dispatcher = numba.njit(doubled)
            numba_internals.enable_safe_caching(dispatcher, digest)
            assert (dispatcher(2), dispatcher(0.25)) == (4, 0.5)
            return len(dispatcher.stats.cache_misses)

        assert [compilations(digest) for digest in ("first", "first", "second", "first")] == [2, 0, 2, 0]
        assert len(list(tmp_path.rglob("*.nbi"))) == 4

    def test_the_helpers_emit_what_they_say(self):
        @intrinsic
        def first_values_plus_one_item(_, array, count):
            def emit(context, builder, signature, values):
                matrix, count = values
                total = numba_internals.stack_variable(builder, context.get_value_type(array.dtype))
                item = numba_internals.item_pointer(context, builder, array, matrix, [count.type(1), count.type(2)])
                builder.store(builder.load(item), total)
                with numba_internals.counted_loop(builder, count) as index:
                    value = builder.load(numba_internals.flat_pointer(context, builder, array, matrix, index))
                    builder.store(builder.fadd(builder.load(total), value), total)
                return builder.load(total)

            return array.dtype(array, numba.intp), emit

        matrix = 10.0 ** np.arange(6).reshape(2, 3)
        assert numba.njit(lambda array: first_values_plus_one_item(array, 4))(matrix) == 101_111


def test_xarrays_wrappers_are_removed_only_where_they_change_nothing(tmp_path):
    dataset = xr.Dataset({"plain": ("x", np.arange(6.0)), "packed": ("x", np.arange(6.0))})
    dataset.to_zarr(tmp_path, consolidated=False, encoding={"packed": {"scale_factor": 0.5}})
    opened = xr.open_zarr(tmp_path, consolidated=False, chunks=None)

    def unwrapped(array):
        return unwrap_zarr_array(dask_internals.wrapped_array(array.chunk().data))

    assert isinstance(unwrapped(opened.plain), zarr.Array)
    assert isinstance(unwrapped(xr.open_zarr(tmp_path, consolidated=False).plain), zarr.Array)
    assert not isinstance(unwrapped(opened.packed), zarr.Array)
    assert not isinstance(unwrapped(opened.plain[::-1]), zarr.Array)


class TestZarr:
    @pytest.mark.parametrize(("version", "names"), [(2, None), (3, ("y", "x"))])
    def test_metadata(self, tmp_path, version, names):
        options = {"chunks": (2, 2), "zarr_format": version, "dimension_names": names}
        array = zarr.create_array(tmp_path, shape=(4, 4), dtype=float, **options)
        array[2:, :2] = 1
        assert zarr_internals.zarr_format(array) == version
        assert zarr_internals.dimension_names(array) == names
        assert zarr_internals.plain_compressors(array) == ["zstd"]
        chunk_name = pickle.loads(pickle.dumps(zarr_internals.chunk_namer(array)))
        assert (tmp_path / chunk_name((1, 0))).is_file()
        assert not (tmp_path / chunk_name((0, 1))).exists()

    @pytest.mark.parametrize("location", ["start", "end"])
    def test_the_index_of_a_shard_is_found(self, tmp_path, location):
        shards = {"shape": (4,), "index_location": location}
        array = zarr.create_array(tmp_path, shape=(4,), dtype="u1", chunks=(2,), shards=shards, compressors=None)
        array[2:] = 7
        assert zarr_internals.plain_compressors(array) is None
        shard = (tmp_path / "c/0").read_bytes()
        absent, _, offset, size = np.frombuffer(
            shard, "<u8", 4, zarr_internals.shard_index_start(array, len(shard), 32)
        )
        assert absent == 2**64 - 1
        assert shard[offset : offset + size] == b"\7\7"

    def test_a_store_goes_through_the_mapping_it_is_given(self):
        written = {}

        class Files(dict):
            def __setitem__(self, name, buffer):
                written[name] = bytes(zarr_internals.from_buffer(buffer))
                super().__setitem__(name, buffer)

        zarr.create_array(zarr_internals.store_over(Files()), data=np.array([1, 2], "u1"), compressors=None)
        assert written["c/0"] == b"\1\2"
        files = {name: zarr_internals.to_buffer(content) for name, content in written.items()}
        assert zarr.open_array(zarr_internals.store_over(files, read_only=True), mode="r")[:].tolist() == [1, 2]


def test_a_scipy_distribution_is_spelled_with_its_parameters():
    assert spell_distribution(scipy.stats.gamma(2, scale=0.1)) == "gamma(2, scale=0.1)"
    listed = scipy.stats.rv_discrete(name="two", values=([1, 2], [0.25, 0.75]))
    assert spell_distribution(listed) == "two([1 2], [0.25 0.75])"
