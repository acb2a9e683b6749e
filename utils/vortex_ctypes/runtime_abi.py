"""The structs and prototypes of vortex-c/Runtime.h."""

import ctypes
import functools
from ctypes import POINTER, c_char_p, c_int32, c_int64, c_uint64, c_void_p

from .library import Sized, open_library

MAX_RANK = 6


class ContextOptions(Sized):
    _fields_ = (("device", c_int32), ("ordinal", c_int32), ("threads", c_int64))


class ContextInfo(Sized):
    _fields_ = (
        ("device", c_int32),
        ("ordinal", c_int32),
        ("name", c_char_p),
        ("target", c_char_p),
        ("processors", c_int64),
        ("cacheBytes", c_int64),
        ("heldBytes", c_int64),
    )


class Tensor(Sized):
    _fields_ = (
        ("data", c_void_p),
        ("device", c_int32),
        ("ordinal", c_int32),
        ("elementType", c_int32),
        ("rank", c_int32),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
    )


class PageTableData(Sized):
    _fields_ = (
        ("rows", c_int64),
        ("indptr", c_void_p),
        ("numIndices", c_int64),
        ("indices", c_void_p),
        ("lastPageLen", c_void_p),
    )


class FunctionInfo(Sized):
    _fields_ = (
        ("name", c_char_p),
        ("numArguments", c_int64),
        ("numResults", c_int64),
        ("numTables", c_int64),
        ("numSymbols", c_int64),
    )


class ParameterInfo(Sized):
    _fields_ = (
        ("name", c_char_p),
        ("kind", c_int32),
        ("access", c_int32),
        ("elementType", c_int32),
        ("alignment", c_int32),
        ("lines", c_int64),
        ("columns", c_int64),
        ("heads", c_int64),
        ("strides", c_int64 * 3),
        ("pageSize", c_int64),
        ("numTables", c_int64),
        ("tables", POINTER(c_int64)),
        ("rank", c_int64),
        ("shape", c_int64 * MAX_RANK),
        ("symbols", c_int64 * MAX_RANK),
        ("divisors", c_int64 * MAX_RANK),
        ("partitionsSymbol", c_int64),
    )


class ProfileOptions(Sized):
    _fields_ = (
        ("rows", c_int64),
        ("pages", c_int64),
        ("tokens", c_int64),
        ("flags", c_uint64),
        ("numSymbols", c_int64),
        ("symbols", POINTER(c_int64)),
    )


class ResultSize(Sized):
    _fields_ = (("rows", c_int64), ("tiles", c_int64), ("bytes", c_int64))


class Operand(Sized):
    _fields_ = (("tensor", POINTER(Tensor)), ("table", c_void_p))


@functools.cache
def api() -> ctypes.CDLL:
    status, ptr, i64 = c_int32, c_void_p, c_int64
    return open_library(
        "VortexRuntime",
        {
            "vortexGetLastError": (c_char_p,),
            "vortexContextCreate": (status, ptr, ptr),
            "vortexContextDestroy": (None, ptr),
            "vortexContextGetInfo": (status, ptr, ptr),
            "vortexContextCheck": (status, ptr),
            "vortexContextSynchronize": (status, ptr, ptr),
            "vortexBufferCreate": (status, ptr, i64, ptr),
            "vortexBufferDestroy": (None, ptr),
            "vortexBufferGetData": (ptr, ptr),
            "vortexBufferWrite": (status, ptr, i64, ptr, i64, ptr),
            "vortexBufferRead": (status, ptr, i64, ptr, i64, ptr),
            "vortexPageTableCreate": (status, ptr, ptr, i64, i64, ptr),
            "vortexPageTableUpdate": (status, ptr, ptr, ptr),
            "vortexPageTableCreateView": (status, ptr, ptr, ptr, ptr, ptr),
            "vortexPageTableDestroy": (None, ptr),
            "vortexModuleLoad": (status, ptr, ptr, ptr),
            "vortexModuleDestroy": (None, ptr),
            "vortexModuleFindFunction": (status, ptr, c_char_p, ptr),
            "vortexModuleGetFunctionInfo": (status, ptr, i64, ptr),
            "vortexModuleGetParameterInfo": (status, ptr, i64, i64, ptr),
            "vortexProfileCreate": (status, ptr, i64, ptr, ptr),
            "vortexProfileDestroy": (None, ptr),
            "vortexProfileGetWorkspaceBytes": (i64, ptr),
            "vortexProfileGetResultSize": (status, ptr, i64, ptr),
            "vortexProfileGetResultShape": (status, ptr, i64, ptr, i64, ptr),
            "vortexProfileExecute": (status, ptr, ptr, i64, ptr),
            "vortexProfileTime": (status, ptr, ptr, i64, i64, ptr, i64),
        },
    )
