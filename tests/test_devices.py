"""No test here needs a GPU: stand-ins take the place of PyTorch's CUDA calls and of the driver's files."""

from dataclasses import replace

import pytest
import torch

from network_builders import CPU, blobs, samples_of
from nodulelab.guards.errors import InputError
from nodulelab.networks import devices
from nodulelab.networks.devices import prepare_device
from nodulelab.networks.fitting import fit_network
from nodulelab.networks.outcome import Outcome
from nodulelab.networks.pictures import Pictures
from nodulelab.networks.settings import architecture
from nodulelab.runtime.locks import Lock
from nodulelab.sampling.folds import Fold

FULL, OLD_DRIVER = "CUDA error: out of memory", "The NVIDIA driver on your system is too old"


@pytest.fixture
def machine(monkeypatch, tmp_path):
    def pretend(present=0, cuda="12.8", trouble=None, visible=None, capability=(8, 6)):
        def set_device(place):
            if trouble or not present:
                raise RuntimeError(f"{trouble or 'No CUDA GPUs are available'}\nCompile with TORCH_USE_CUDA_DSA")

        for number in range(present):
            (tmp_path / f"nvidia{number}").touch()
        if visible is not None:
            monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
        monkeypatch.setattr(torch.version, "cuda", cuda)
        monkeypatch.setattr(torch.cuda, "device_count", lambda: present if cuda and trouble != OLD_DRIVER else 0)
        monkeypatch.setattr(torch.cuda, "is_available", lambda: torch.cuda.device_count() > 0)
        monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: ["sm_75", "sm_100", "compute_120"])
        monkeypatch.setattr(torch.cuda, "get_device_capability", lambda number: capability)
        monkeypatch.setattr(torch.cuda, "set_device", set_device)
        monkeypatch.setattr(torch, "ones", lambda count, device: torch.zeros(count))

    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(devices, "DEVICE_FILES", tmp_path)
    monkeypatch.setattr(devices, "CACHE", tmp_path)
    devices.least_busy_gpu.cache_clear()
    yield pretend
    devices.least_busy_gpu.cache_clear()


@pytest.mark.parametrize(
    ("state", "gpus", "expected"),
    [
        ({"present": 1}, None, "cuda:0"),
        ({"present": 1}, 1, "cuda:0"),
        ({"present": 1}, 0, "cpu"),
        ({"present": 1, "visible": "0", "trouble": FULL}, 0, "cpu"),
        ({"present": 1, "visible": ""}, None, "cpu"),
        ({"present": 1, "visible": "NoDevFiles"}, None, "cpu"),
        ({}, None, "cpu"),
        ({"cuda": None}, None, "cpu"),
    ],
)
def test_the_device_follows_the_request(machine, state, gpus, expected):
    machine(**state)
    assert prepare_device(1, gpus) == devices.Device(torch.device(expected))


@pytest.mark.parametrize(
    ("state", "gpus", "cause"),
    [
        ({"present": 1, "trouble": FULL}, None, FULL),
        ({"present": 1, "trouble": OLD_DRIVER}, 1, "no GPU with a driver"),
        ({}, 1, "no GPU with a driver"),
        ({"present": 1, "cuda": None}, 1, "nodulelab setup --cuda"),
        ({"cuda": None, "visible": "0"}, None, "nodulelab setup --cuda"),
    ],
)
def test_a_gpu_that_cannot_be_used_stops_the_job(machine, state, gpus, cause):
    machine(**state)
    with pytest.raises(InputError, match=f"(?s){cause}.*--resources gpu=0"):
        prepare_device(1, gpus)


@pytest.mark.parametrize(
    ("state", "cause"),
    [({"cuda": None}, "without CUDA"), ({"trouble": OLD_DRIVER}, "driver"), ({"capability": (7, 0)}, "too old")],
)
def test_a_pytorch_that_does_not_fit_the_gpu_says_why_it_takes_the_cpu(machine, caplog, state, cause):
    machine(present=1, **state)
    device = prepare_device(1)
    assert device.place.type == "cpu"
    assert cause in device.why_cpu
    assert device.why_cpu in caplog.text


def test_the_reason_for_the_cpu_reaches_the_summary(tmp_path):
    crops, settings = blobs(8), architecture({"architecture": "three_block", "crop": {"size_px": 24}, "epochs": 1})
    device = replace(CPU, why_cpu="no CUDA")
    fit_network(Pictures(settings, [crops]), samples_of(crops), Fold(0, 0), 0, device, None, tmp_path)
    assert Outcome.read(tmp_path).why_cpu == "no CUDA"


def test_jobs_spread_over_the_gpus_and_take_the_seat_of_one_that_ended(machine, monkeypatch):
    def new_job():
        devices.least_busy_gpu.cache_clear()
        return prepare_device(1).place.index

    locks = []
    monkeypatch.setattr(devices, "Lock", lambda *given: locks.append(Lock(*given)) or locks[-1])
    machine(present=2)
    assert [new_job() for _ in range(4)] == [0, 1, 0, 1]
    seats = [lock for lock in locks if lock.descriptor is not None]
    assert len(seats) == 4
    seats[1].release()
    assert new_job() == prepare_device(1).place.index == 1
    for lock in locks:
        lock.release()


@pytest.mark.parametrize(
    "error", [torch.OutOfMemoryError(), RuntimeError(FULL), RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED")]
)
def test_running_out_of_gpu_memory_is_a_message(error):
    with pytest.raises(InputError, match=r"(?s)gpu=1.*batch_size.*gpu=0"), devices.gpu_memory_explained():
        raise error
    with pytest.raises(RuntimeError, match="another"), devices.gpu_memory_explained():
        raise RuntimeError("another fault")
