//===- Runtime.h - The C API of the runtime -------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef VORTEX_C_RUNTIME_H
#define VORTEX_C_RUNTIME_H

// Runs compiled Vortex functions on the CPU or on a CUDA device: create a
// context, load a module, profile a function against capacities, then execute
// the profile any number of times.
//
// Errors. A call that can fail returns a `VortexStatus`, and
// `vortexGetLastError` has its message. No call throws, aborts or is a
// cancellation point. One that fails for its arguments or for lack of memory
// leaves every handle usable, and sets a new handle to null.
//
// Ownership. The caller destroys each handle that it creates, once the work
// that uses it has finished and no graph will replay that work. Handles may be
// destroyed in any order, and destroying null does nothing. Nothing that the
// caller passes is kept, but for a module's image and the memory of tensors.
//
// Threads. Any thread may use any handle, and several may at once, except that
// no other call may use a handle while it is destroyed, or a table while it is
// updated. Contexts share nothing but the device.
//
// Streams. A `stream` is a `CUstream` of the device's primary context, or null
// for the legacy default stream. The CPU ignores it, and finishes the work
// before returning. Every call leaves the thread's current CUDA context as it
// found it. Only `vortexProfileTime` disturbs the capture of a stream that it
// was not given.
//
// Growth. Each struct starts with `size`, which the caller sets to its
// `sizeof`, for structs that the runtime fills in too. Later releases add
// fields at the end, for which zero is the default. A library refuses a struct
// in which a field that it does not know is set.

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define VORTEX_RUNTIME_API __attribute__((visibility("default")))

/// Grows when a function, a field or a flag is added. A library serves programs
/// that were built with its own header or an older one.
#define VORTEX_RUNTIME_API_VERSION 3

/// Returns the `VORTEX_RUNTIME_API_VERSION` of the library.
VORTEX_RUNTIME_API int32_t vortexRuntimeGetApiVersion(void);

/// Compiled code, as the compiler's C API produces it.
typedef struct VortexModuleImage VortexModuleImage;

typedef struct VortexContext VortexContext;
typedef struct VortexBuffer VortexBuffer;
typedef struct VortexPageTable VortexPageTable;
typedef struct VortexModule VortexModule;
typedef struct VortexProfile VortexProfile;

//===----------------------------------------------------------------------===//
// Errors
//===----------------------------------------------------------------------===//

typedef int32_t VortexStatus;
enum {
  VORTEX_SUCCESS = 0,
  /// A wrong handle, size, device, element type, shape, layout or target.
  VORTEX_ERROR_INVALID_ARGUMENT = 1,
  /// A page table or a slot breaks a rule, on the host or on the device.
  VORTEX_ERROR_BAD_DATA = 2,
  VORTEX_ERROR_OUT_OF_MEMORY = 3,
  /// The CUDA driver or the device is missing, too old or taken.
  VORTEX_ERROR_UNAVAILABLE = 4,
  /// A call to the CUDA driver or to the operating system failed.
  VORTEX_ERROR_SYSTEM = 5,
};

/// The message of this thread's latest failure, valid until its next one. It is
/// cut at 4 kB.
VORTEX_RUNTIME_API const char *vortexGetLastError(void);

//===----------------------------------------------------------------------===//
// Contexts
//===----------------------------------------------------------------------===//

typedef int32_t VortexDeviceKind;
enum { VORTEX_DEVICE_CPU = 0, VORTEX_DEVICE_CUDA = 1 };

typedef struct VortexContextOptions {
  size_t size;
  VortexDeviceKind device;
  /// Which CUDA device.
  int32_t ordinal;
  /// The CPU's threads, the caller's included. Zero means
  /// `$VORTEX_NUM_THREADS`, or else one for each core in the affinity mask.
  int64_t threads;
} VortexContextOptions;

/// The strings live as long as the context.
typedef struct VortexContextInfo {
  size_t size;
  VortexDeviceKind device;
  int32_t ordinal;
  /// Such as "NVIDIA H100 80GB HBM3".
  const char *name;
  /// The best compile target for the device, such as "cpu" or "sm_90a".
  const char *target;
  /// The GPU's multiprocessors, or the CPU's threads.
  int64_t processors;
  /// The size of the last-level cache, or zero if it is unknown.
  int64_t cacheBytes;
  /// The memory that buffers, page tables and workspaces hold now.
  int64_t heldBytes;
} VortexContextInfo;

/// A CUDA context uses the device's primary context, so it shares memory and
/// streams with the CUDA runtime and with PyTorch. The driver is opened on
/// first use: `$VORTEX_CUDA_DRIVER`, or else `libcuda.so.1`.
VORTEX_RUNTIME_API VortexStatus vortexContextCreate(
    const VortexContextOptions *options, VortexContext **context);
VORTEX_RUNTIME_API void vortexContextDestroy(VortexContext *context);

VORTEX_RUNTIME_API VortexStatus
vortexContextGetInfo(const VortexContext *context, VortexContextInfo *info);

/// Reports, and clears, bad data that kernels have found so far, on any stream.
/// Does not wait for kernels that are still running.
VORTEX_RUNTIME_API VortexStatus vortexContextCheck(VortexContext *context);

/// Waits for the work on `stream`, then checks.
VORTEX_RUNTIME_API VortexStatus vortexContextSynchronize(VortexContext *context,
                                                         void *stream);

//===----------------------------------------------------------------------===//
// Buffers and tensors
//===----------------------------------------------------------------------===//

/// Allocates zeroed memory on the context's device, aligned to 256 bytes.
VORTEX_RUNTIME_API VortexStatus vortexBufferCreate(VortexContext *context,
                                                   int64_t bytes,
                                                   VortexBuffer **buffer);
VORTEX_RUNTIME_API void vortexBufferDestroy(VortexBuffer *buffer);

/// The buffer's address on its device.
VORTEX_RUNTIME_API void *vortexBufferGetData(const VortexBuffer *buffer);

/// These copy from and to the host after the work on `stream`, and return when
/// the copy is done.
VORTEX_RUNTIME_API VortexStatus vortexBufferWrite(VortexBuffer *buffer,
                                                  int64_t offset,
                                                  const void *source,
                                                  int64_t bytes, void *stream);
VORTEX_RUNTIME_API VortexStatus vortexBufferRead(const VortexBuffer *buffer,
                                                 int64_t offset,
                                                 void *destination,
                                                 int64_t bytes, void *stream);

/// Calls `fill` to write `bytes` bytes, and copies them to `destination`, on
/// the context's device, after the work on `stream`. Unlike `vortexBufferWrite`
/// it does not wait: `fill` is given pinned memory, which the context uses
/// again once the copy is done. Only if 256 MB are in flight does it wait for
/// some.
///
/// `fill` must not call the runtime. A stream that is being captured is
/// refused, as an invalid argument.
VORTEX_RUNTIME_API VortexStatus vortexContextUpload(
    VortexContext *context, void *destination, int64_t bytes,
    void (*fill)(void *memory, void *userData), void *userData, void *stream);

/// Like an upload, but with no copy: calls `use` with `bytes` bytes of the same
/// pinned memory, aligned to 256. It fills them, and may then enqueue work on
/// `stream` whose operands lie there, as if on the device. They last until that
/// work is done. Each read crosses the bus, so this suits data that is read
/// once.
VORTEX_RUNTIME_API VortexStatus vortexContextStage(
    VortexContext *context, int64_t bytes,
    void (*use)(void *memory, void *userData), void *userData, void *stream);

typedef int32_t VortexElementType;
enum {
  VORTEX_TYPE_BF16 = 0,
  VORTEX_TYPE_F16 = 1,
  VORTEX_TYPE_F32 = 2,
  VORTEX_TYPE_F8E4M3FN = 3,
  VORTEX_TYPE_F8E5M2 = 4,
  VORTEX_TYPE_I32 = 5,
  VORTEX_TYPE_I64 = 6,
  VORTEX_TYPE_I8 = 7,
};

/// Describes memory that the caller owns: a buffer's, or any other.
typedef struct VortexTensor {
  size_t size;
  void *data;
  VortexDeviceKind device;
  int32_t ordinal;
  VortexElementType elementType;
  int32_t rank;
  const int64_t *shape;
  /// In elements. Null means packed in row-major order.
  const int64_t *strides;
} VortexTensor;

//===----------------------------------------------------------------------===//
// Page tables
//===----------------------------------------------------------------------===//

/// A page table in host memory.
typedef struct VortexPageTableData {
  size_t size;
  int64_t rows;
  /// `rows + 1` entries.
  const int32_t *indptr;
  /// At least `indptr[rows]`.
  int64_t numIndices;
  const int32_t *indices;
  /// `rows` entries, or null if every page is full.
  const int32_t *lastPageLen;
} VortexPageTableData;

/// Validates `data` and copies it to the device. The table has room for
/// `capacity` pages, or for `data->numIndices` if that is more.
VORTEX_RUNTIME_API VortexStatus vortexPageTableCreate(
    VortexContext *context, const VortexPageTableData *data, int64_t pageSize,
    int64_t capacity, VortexPageTable **table);

/// Replaces the contents of a table from `vortexPageTableCreate` after the work
/// on `stream`, and returns when that is done. The addresses stay, so a
/// captured graph sees the new pages. The number of rows, and whether there is
/// a `lastPageLen`, must stay too. Invalid data leaves the table as it was.
VORTEX_RUNTIME_API VortexStatus vortexPageTableUpdate(
    VortexPageTable *table, const VortexPageTableData *data, void *stream);

/// Makes a table of the caller's own packed `i32` vectors on the context's
/// device, which may change between executions. `lastPageLen` may be null,
/// unless the table receives a result.
VORTEX_RUNTIME_API VortexStatus vortexPageTableCreateView(
    VortexContext *context, const VortexTensor *indptr,
    const VortexTensor *indices, const VortexTensor *lastPageLen,
    VortexPageTable **table);

VORTEX_RUNTIME_API void vortexPageTableDestroy(VortexPageTable *table);

//===----------------------------------------------------------------------===//
// Modules
//===----------------------------------------------------------------------===//

/// Loads the image's kernels. The image must outlive the module and its
/// profiles, and owns the names below.
VORTEX_RUNTIME_API VortexStatus vortexModuleLoad(VortexContext *context,
                                                 const VortexModuleImage *image,
                                                 VortexModule **module);
VORTEX_RUNTIME_API void vortexModuleDestroy(VortexModule *module);

typedef struct VortexFunctionInfo {
  size_t size;
  const char *name;
  /// A function's parameters are its arguments, then its results.
  int64_t numArguments;
  int64_t numResults;
  int64_t numTables;
  /// The size symbols, in which the shapes of dense parameters are given.
  int64_t numSymbols;
} VortexFunctionInfo;

typedef int32_t VortexParameterKind;
enum {
  VORTEX_PARAMETER_TABLE = 0,
  /// A tensor of shape [at least the table's rows, lines, columns]. A strided
  /// one may also be [groups, heads, lines, columns]. Its lines are contiguous,
  /// and its other strides keep them aligned and are not negative.
  VORTEX_PARAMETER_BATCHED = 1,
  /// A tensor of shape [at least the table's pages, lines, columns].
  VORTEX_PARAMETER_RAGGED = 2,
  /// A pool. A packed one has shape [tiles, lines, columns]. A strided one is
  /// either a view [groups, heads, lines, columns] with the strides of its
  /// type, or its raw storage as a vector.
  VORTEX_PARAMETER_PAGED = 3,
  /// A vector with the pool slot of each new token.
  VORTEX_PARAMETER_SLOTS = 4,
  /// A packed tensor of exactly the parameter's shape.
  VORTEX_PARAMETER_DENSE = 5,
  /// A tensor of rank 0 in host memory, whatever the context's device. It is
  /// read during the call, so a captured graph keeps its value. An `index` is
  /// an `i64`.
  VORTEX_PARAMETER_SCALAR = 6,
};

/// The most axes of a dense parameter.
enum { VORTEX_MAX_RANK = 6 };

typedef int32_t VortexAccess;
enum {
  VORTEX_ACCESS_READ = 0,
  VORTEX_ACCESS_READ_WRITE = 1,
  VORTEX_ACCESS_RESULT = 2,
};

typedef struct VortexParameterInfo {
  size_t size;
  const char *name;
  VortexParameterKind kind;
  VortexAccess access;
  VortexElementType elementType;
  /// The bytes to which the data must be aligned.
  int32_t alignment;
  /// The shape of a tile.
  int64_t lines;
  int64_t columns;
  /// Zero unless this is strided. `strides` are those of a pool's groups, heads
  /// and lines; a batched argument takes them from its tensor.
  int64_t heads;
  int64_t strides[3];
  /// Zero unless this is a table.
  int64_t pageSize;
  /// The function's tables through which the parameter is addressed; a result
  /// that is not dense has exactly one. A dense argument has an entry on its
  /// first axis for each row of its tables, or for each slot. The array lives
  /// as long as the module.
  int64_t numTables;
  const int64_t *tables;
  /// Zero unless this is dense. Axis i has the size `shape[i]` unless that is
  /// -1, and the size `ceil(s / divisors[i])` unless `symbols[i]` is -1, where
  /// s is the value of that symbol. The arguments give the symbols their
  /// values. An axis with neither is a sum or product of symbols; for a result,
  /// `vortexProfileGetResultShape` works it out.
  int64_t rank;
  int64_t shape[VORTEX_MAX_RANK];
  int64_t symbols[VORTEX_MAX_RANK];
  int64_t divisors[VORTEX_MAX_RANK];
  /// -1, unless this is a scalar that gives a matmul's `k_partitions`. Then its
  /// value is that of this size symbol, whose capacity is the most K
  /// partitions.
  int64_t partitionsSymbol;
} VortexParameterInfo;

/// A page table that a function works over.
typedef struct VortexTableInfo {
  size_t size;
  /// The argument that it comes from: a table, or slots.
  int64_t parameter;
  int64_t pageSize;
  /// For slots, the rows that each slot gives. Ragged values over such a table
  /// have one tile for each row.
  int64_t kvHeads;
  /// Whether the function makes it on the device, by selecting pages from each
  /// row of that argument. Ragged values over a selection follow its `indptr`.
  int64_t isSelection;
} VortexTableInfo;

VORTEX_RUNTIME_API int64_t
vortexModuleGetNumFunctions(const VortexModule *module);
VORTEX_RUNTIME_API VortexStatus vortexModuleFindFunction(
    const VortexModule *module, const char *name, int64_t *function);
VORTEX_RUNTIME_API VortexStatus vortexModuleGetFunctionInfo(
    const VortexModule *module, int64_t function, VortexFunctionInfo *info);
VORTEX_RUNTIME_API VortexStatus
vortexModuleGetParameterInfo(const VortexModule *module, int64_t function,
                             int64_t parameter, VortexParameterInfo *info);
VORTEX_RUNTIME_API VortexStatus
vortexModuleGetTableInfo(const VortexModule *module, int64_t function,
                         int64_t table, VortexTableInfo *info);

//===----------------------------------------------------------------------===//
// Profile, then execute
//===----------------------------------------------------------------------===//

enum {
  /// Plans workspace for a packed copy of each batched, ragged, slots and
  /// dense argument, so that these may have any strides and alignment. An
  /// execution copies only those that need it. Pools, arguments whose types
  /// have strides, and whatever the function writes are never copied.
  VORTEX_PROFILE_STRIDED_INPUTS = 1,
  /// Leaves the contents of page tables and slots to the kernels' own checks,
  /// even where the host can see them.
  VORTEX_PROFILE_DEFER_CHECKS = 2,
};

typedef struct VortexProfileOptions {
  size_t size;
  /// The most rows of any table argument.
  int64_t rows;
  /// The most pages that any table argument lists, over all its rows.
  int64_t pages;
  /// The most entries of any slots argument.
  int64_t tokens;
  /// `VORTEX_PROFILE_*` bits.
  uint64_t flags;
  /// The largest value of each of the function's size symbols. One that is also
  /// the size of a static axis has that size, whatever is given here. One that
  /// counts a table's rows or slots is at least `rows` or `tokens`.
  /// `numSymbols` may be zero if every symbol is of these two kinds.
  int64_t numSymbols;
  const int64_t *symbols;
} VortexProfileOptions;

/// The room that a result needs at the profiled capacities.
typedef struct VortexResultSize {
  size_t size;
  /// The rows of the table that the result is laid out by.
  int64_t rows;
  /// The tiles of a tensor, or the indices of a page table.
  int64_t tiles;
  /// The bytes of those, or of a dense result, which has no rows or tiles.
  int64_t bytes;
} VortexResultSize;

/// Prepares a function for the given capacities, and allocates its workspace.
/// The workspace never moves, and serves one stream at a time. Threads that
/// share a profile take turns.
VORTEX_RUNTIME_API VortexStatus vortexProfileCreate(
    VortexModule *module, int64_t function, const VortexProfileOptions *options,
    VortexProfile **profile);
VORTEX_RUNTIME_API void vortexProfileDestroy(VortexProfile *profile);

VORTEX_RUNTIME_API int64_t
vortexProfileGetWorkspaceBytes(const VortexProfile *profile);

/// `result` counts from the function's first result.
VORTEX_RUNTIME_API VortexStatus vortexProfileGetResultSize(
    const VortexProfile *profile, int64_t result, VortexResultSize *size);

/// An argument, or the place for a result. Exactly one pointer is set.
typedef struct VortexOperand {
  size_t size;
  const VortexTensor *tensor;
  const VortexPageTable *table;
} VortexOperand;

/// Stores the sizes of the axes of a dense result in `shape`, which has room
/// for its rank. They are those for `arguments`, which has one entry for each
/// argument, or for the profiled capacities if `arguments` is null.
VORTEX_RUNTIME_API VortexStatus vortexProfileGetResultShape(
    const VortexProfile *profile, int64_t result,
    const VortexOperand *arguments, int64_t numArguments, int64_t *shape);

/// Enqueues the function on `stream`. `operands` has one entry for each
/// parameter. Allocates nothing and never waits for a GPU, so it can be
/// captured in a CUDA graph.
///
/// Bad tables and slots that the host can see (all on the CPU, and tables from
/// `vortexPageTableCreate`) are refused before anything runs. Others read as
/// zeros and have their writes dropped; then the context's next check,
/// synchronisation or execution fails with `VORTEX_ERROR_BAD_DATA`. An
/// execution that reports such an earlier fault runs nothing.
VORTEX_RUNTIME_API VortexStatus
vortexProfileExecute(VortexProfile *profile, const VortexOperand *operands,
                     int64_t numOperands, void *stream);

/// Waits for `stream`, and gives the number of pages that the latest execution
/// listed in a selection, which is the live length of ragged results over it.
/// That execution's results must still exist.
VORTEX_RUNTIME_API VortexStatus vortexProfileReadSelectedPages(
    const VortexProfile *profile, int64_t table, void *stream, int64_t *pages);

/// Times `numSamples` runs of `repeats` executions after one run to warm up,
/// and stores the seconds for each execution in `samples`. On CUDA a run is the
/// replay of a graph, timed with events on a stream of its own, after waiting
/// for the whole device.
VORTEX_RUNTIME_API VortexStatus vortexProfileTime(
    VortexProfile *profile, const VortexOperand *operands, int64_t numOperands,
    int64_t repeats, double *samples, int64_t numSamples);

/// The same, but `operands` holds `numSets` lists of `numOperands` each, which
/// the executions of a run take in turn. With enough of them, a cache serves
/// nothing.
VORTEX_RUNTIME_API VortexStatus vortexProfileTimeInTurn(
    VortexProfile *profile, const VortexOperand *operands, int64_t numOperands,
    int64_t numSets, int64_t repeats, double *samples, int64_t numSamples);

#ifdef __cplusplus
}
#endif

#endif // VORTEX_C_RUNTIME_H
