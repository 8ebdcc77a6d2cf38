"""Runs on the emulator whatever a side hands to its HIP library, checks the result, and gives the profile."""

import ctypes
import json
import os
from ctypes import CFUNCTYPE, POINTER, byref, c_char_p, c_int, c_size_t, c_uint, c_void_p

import measure
import torch

TOLERANCE = 0.02  # of the largest expected value; several outputs have 8 significant bits


def count(request):
    measure.import_flydsl(request)
    (launcher, arguments, output, expected), _ = measure.prepare(request["source"])
    emulator, driver = ctypes.CDLL(os.environ["EMULATOR"]), ctypes.CDLL(os.environ["FLYDSL_HIP_LIBRARY"])
    emulator.emuTakeProfiles.restype = emulator.emuLastError.restype = c_char_p
    ordinal, module, kernel, failures = c_int(), c_void_p(), c_void_p(), []

    def call(name, *given):
        if getattr(emulator, name)(*given):
            failures.append(f"{name}: {emulator.emuLastError().decode()}")

    call("emuAddDevice", os.environ["FLYDSL_GPU_ARCH"].encode(), byref(ordinal))
    call("hipSetDevice", ordinal)
    for storage in (each.untyped_storage() for each in arguments if torch.is_tensor(each)):
        call("emuRegisterMemory", c_void_p(storage.data_ptr()), c_size_t(storage.nbytes()), 1, b"tensor")

    @CFUNCTYPE(None, c_void_p)
    def on_load(image):
        call("hipModuleLoadData", byref(module), c_void_p(image))

    @CFUNCTYPE(None, c_char_p)
    def on_function(name):
        call("hipModuleGetFunction", byref(kernel), module, name)

    @CFUNCTYPE(None, c_int, POINTER(c_uint), c_void_p, c_void_p)
    def on_launch(device, sizes, stream, values):
        call("hipModuleLaunchKernel", kernel, *sizes[:7], None, c_void_p(values), None)
        call("hipDeviceSynchronize")

    driver.standInObserveCode(on_load, on_function)
    driver.standInObserve(on_launch)
    emulator.emuTakeProfiles(1)
    launcher(*arguments)
    assert not failures, failures
    wanted = expected().float()
    torch.testing.assert_close(output.float(), wanted, rtol=0, atol=TOLERANCE * wanted.abs().max().item())
    (profile,) = emulator.emuTakeProfiles(0).splitlines()
    return json.loads(profile)
