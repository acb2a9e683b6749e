//===- DenseFunction.h - From linalg on tensors to dense kernels ----------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef VORTEX_LIB_DIALECT_TILE_TRANSFORMS_DENSE_DENSEFUNCTION_H
#define VORTEX_LIB_DIALECT_TILE_TRANSFORMS_DENSE_DENSEFUNCTION_H

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"

namespace mlir::vortex::tile {

class DenseSizes;

/// Whether `function` has work on builtin tensors, and is not planned yet.
bool hasDenseWork(func::FuncOp function);

/// The ops of a function's body that use tables, vtensors or the memory behind
/// a tensor, foreign ops that follow a dense one, and what uses any of these.
/// No dense op depends on one.
SetVector<Operation *> findPagedOps(func::FuncOp function);

/// Moves those ops to the end, and reports any other that cannot be compiled.
LogicalResult separateDenseOps(func::FuncOp function);

/// Writes slices, pads, concatenations and arithmetic on tensors as generics,
/// and puts the elements of resources into their constants.
void rewriteAsGenerics(func::FuncOp function);

/// Replaces each generic that finds an extreme and its index by reductions with
/// one result, which treat ties and NaN as it does.
void splitArgReductions(func::FuncOp function);

/// Rewrites every linalg op as generics with one result. A reduction then
/// starts from a constant, and sums floats in at least `f32`; a contraction
/// starts from zero. Reports ops that cannot become kernels.
LogicalResult normalizeDenseOps(func::FuncOp function);

/// Moves each `tensor.expand_shape` of a contraction's result past its
/// elementwise consumers, in a normalised function.
void sinkExpansions(func::FuncOp function);

/// The number that each element of `tensor` holds, or null if there is none.
TypedAttr getUniformConstant(Value tensor);

/// Whether a generic sums the products of its two inputs.
bool isContraction(linalg::GenericOp op);

/// Builds one kernel for each of `roots`, which are in program order, and
/// erases the linalg ops. Other generics are computed where they are used.
LogicalResult buildDenseKernels(func::FuncOp function, const DenseSizes &sizes,
                                const SetVector<Operation *> &roots);

/// The dense half of `--tile-form-kernels`. After it, buffers come from
/// `bufferization.to_buffer` of arguments and from `memref.alloc`, and each
/// tensor that is still needed is a `bufferization.to_tensor`.
LogicalResult formDenseKernels(func::FuncOp function);

} // namespace mlir::vortex::tile

#endif // VORTEX_LIB_DIALECT_TILE_TRANSFORMS_DENSE_DENSEFUNCTION_H
