//===- ABI.h - What compiled code and the runtime share -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef VORTEX_RUNTIME_ABI_H
#define VORTEX_RUNTIME_ABI_H

// A compiled module is native code with one constant `abi::Module` that
// describes it. The module refers to no runtime symbol: it reaches the runtime
// through the `abi::Call` that it is given. Every field is 8 bytes wide, so the
// compiler emits these structs without knowing about padding.

#include <cstdint>

namespace vortex::abi {

/// Changes whenever a struct below does. The runtime must go on loading the
/// objects of released versions, which test/execute/objects keeps.
constexpr int64_t kVersion = 8;
constexpr int64_t kOldestVersion = 6;

/// The alignment of the workspace, and of each temporary in it.
constexpr int64_t kWorkspaceAlignment = 256;

/// The most axes of a dense tensor, and the alignment of its data.
constexpr int64_t kMaxRank = 6;
constexpr int64_t kDenseAlignment = 16;

/// The most parts into which a scalar argument may split a matmul's sum.
constexpr int64_t kMaxPartitions = 1024;

enum class Kind : int64_t {
  Table,
  Batched,
  Ragged,
  Paged,
  Slots,
  Dense,
  Scalar
};
enum class Access : int64_t { Read, ReadWrite, Result };
enum class ElementType : int64_t {
  BF16,
  F16,
  F32,
  F8E4M3FN,
  F8E5M2,
  I32,
  I64,
  I8
};

/// Stands for a size that is known only at run time, or for no symbol.
constexpr int64_t kNone = -1;

/// A size in terms of a function's size symbols.
struct Expression {
  enum class Kind : int64_t { Constant, Symbol, Add, Mul, FloorDiv, CeilDiv };

  Kind kind;
  /// The constant, or the number of the symbol.
  int64_t value;
  /// The operands of any other kind. A divisor is a positive constant.
  const Expression *lhs, *rhs;
};

/// An axis of a dense tensor, whose size is `size`, `ceil(symbol / divisor)`,
/// or both. With neither, it is `*formula`. Axes that must agree share a
/// symbol, and each symbol is the size of an axis of some argument, or a
/// scalar.
struct Dimension {
  int64_t size, symbol, divisor;
  const Expression *formula = nullptr;
};

/// An argument or a result.
struct Parameter {
  const char *name;
  Kind kind;
  Access access;
  ElementType elementType;
  /// The shape of a tile; 1 x 1 for a table and for slots.
  int64_t lines, columns;
  /// Zero if packed. Otherwise element (i, j) of tile t lies at
  /// (t / heads) * strides[0] + (t % heads) * strides[1] + i * strides[2] + j.
  /// A batched argument has zeros here, and its strides in its `Buffer`.
  int64_t heads;
  int64_t strides[3];
  /// The bytes to which kernels assume that the data is aligned.
  int64_t alignment;
  /// Zero unless this is a table.
  int64_t pageSize;
  /// Empty unless this is a dense tensor.
  int64_t rank;
  const Dimension *shape;
  /// The symbol that a scalar gives, if it is a number of K partitions.
  int64_t symbol = kNone;
};

/// The `Table::share` that stands for all positions.
constexpr int64_t kWholeShare = 65536;

/// A page table that the function works over. A *selection* is one that kernels
/// make, in CSR form, from the rows of another.
struct Table {
  bool isSelection() const { return perRow != kNone; }

  /// The argument that it comes from in the end: a table, or slots.
  int64_t parameter;
  int64_t pageSize;
  /// For slots, the rows that each slot gives. A row then has room for one
  /// page, whether or not the slot completes one.
  int64_t kvHeads;
  /// A selection has room for `perRow` pages for each row, and `share` of the
  /// argument's positions, but never for more than all of those.
  int64_t perRow = kNone, share = 0;
  /// The result that holds a selection's arrays, if any does.
  int64_t result = kNone;
};

/// Says that a parameter is addressed through a table. A batched one needs a
/// tile for each row, a ragged one a tile for each position, and a pool every
/// listed page. A dense argument needs an entry on its first axis for each row,
/// or for each slot. Any other result has exactly one use, which gives its
/// size.
struct Use {
  int64_t parameter, table;
};

/// A part of the workspace. Parts follow each other in order, each rounded up
/// to `kWorkspaceAlignment`.
struct Temporary {
  int64_t table;
  /// The tiles that it has in any case, and those for each of the table's rows,
  /// for each of its positions, and for each of `Call::processors`.
  int64_t fixed, perRow, perPosition, perProcessor;
  int64_t tileBytes;
};

/// A dense temporary. These follow the other parts of the workspace.
struct Scratch {
  int64_t elementBytes;
  int64_t rank;
  const Dimension *shape;
  /// Null, or the elements of a constant, which kernels only read.
  const void *contents = nullptr;
};

/// Memory that kernels can reach, and the size of its leading axis: entries
/// for a table's array or slots, bytes for the workspace, tiles for a packed
/// tensor, and groups of `heads` tiles for a strided one. The shape of a dense
/// tensor follows from `Call::symbols`. A scalar has no memory: its bytes are
/// the first of `size`.
struct Buffer {
  void *data;
  int64_t size;
  /// Those of a strided batched argument.
  int64_t strides[3] = {};
};

/// The kinds of bad data that kernels find. The status has a word for each:
/// zero, or `2 * value + 1` for one of the offending values.
enum class Fault : int64_t {
  /// The value is the page id.
  PageOutsidePool,
  /// The value is a row that starts below zero or ends before it starts.
  FallingIndptr,
  /// The value is the row.
  BadLastPageLen,
  /// The value is a position past `indices` or past a ragged buffer.
  PastCapacity,
  /// The value is a row of a union's operand that the union's table lacks.
  NotASelection,
};
constexpr int64_t kNumFaults = 5;

struct Kernel {
  /// The entry's name in the PTX.
  const char *name;
  /// Runs one block of a host module; null in a GPU module.
  void (*runBlock)(void **arguments, int64_t block, int64_t blocks);
  int64_t threads;
  int64_t sharedBytes;
  /// Whether the kernel itself waits for the one before it, so that it may be
  /// started as a programmatic dependent launch.
  int64_t dependent;
};

constexpr int64_t kTensorMapBytes = 128;
constexpr int64_t kMaxTensorMapRank = 5;
constexpr int64_t kMaxTensorMapBoxSize = 256;

/// A packed tensor, and the boxes in which the tensor memory accelerator moves
/// it. Axes are listed outermost first.
struct TensorMapRequest {
  void *data;
  int64_t elementBytes;
  int64_t rank;
  int64_t shape[kMaxTensorMapRank], box[kMaxTensorMapRank];
  /// A `CUtensorMapSwizzle` and a `CUtensorMapL2promotion`.
  int64_t swizzle, l2Promotion;
  /// Whether loads round `f32` to `tf32`. The request of version 6 ends before
  /// it.
  int64_t roundsToTF32;
};

/// One execution of a function.
struct Call {
  /// Enqueues `Module::kernels[kernel]`. `arguments` points at each argument.
  /// `cluster` blocks form a cluster, and 1 stands for none. The runtime
  /// remembers a failure and skips the launches after it.
  void (*launch)(Call *call, int64_t kernel, int64_t blocks, int64_t cluster,
                 void **arguments);
  /// The parameters in order, then the scratch, the selections that are not
  /// results, the workspace and the status. A table is three buffers: indptr,
  /// indices, and last_page_len (empty if absent). The size of indices is the
  /// table's capacity.
  const Buffer *buffers;
  /// The device's multiprocessors, or the host's worker threads.
  int64_t processors;
  /// The value of each size symbol.
  const int64_t *symbols;
  /// Writes a tensor map, which reads zeros past the edges, to `map`, whose
  /// size and alignment are `kTensorMapBytes`. Fails as a launch does.
  void (*encodeTensorMap)(Call *call, const TensorMapRequest *request,
                          void *map);
};

struct Function {
  const char *name;
  void (*entry)(Call *call);
  /// The arguments, then the results.
  int64_t numParameters;
  const Parameter *parameters;
  int64_t numTables;
  const Table *tables;
  int64_t numUses;
  const Use *uses;
  int64_t numTemporaries;
  const Temporary *temporaries;
  int64_t numSymbols;
  int64_t numScratch;
  const Scratch *scratch;
};

/// Two sizes that an op of a function needs to be equal, as a reshape does.
struct Condition {
  int64_t function;
  const Expression *lhs, *rhs;
  /// The op's line in the source, or zero.
  int64_t line;
};

struct Module {
  int64_t version;
  /// "cpu", "sm_80" and so on.
  const char *target;
  /// Null in a host module.
  const char *ptx;
  int64_t numKernels;
  const Kernel *kernels;
  int64_t numFunctions;
  const Function *functions;
  /// The module of version 7 ends before these.
  int64_t numConditions = 0;
  const Condition *conditions = nullptr;
};

} // namespace vortex::abi

#endif // VORTEX_RUNTIME_ABI_H
