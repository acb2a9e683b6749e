//===- Lowerings.h - What each vortex op becomes --------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef VORTEX_LIB_CONVERSION_VORTEXTOTILE_LOWERINGS_H
#define VORTEX_LIB_CONVERSION_VORTEXTOTILE_LOWERINGS_H

#include "vortex/Dialect/Vortex/IR/VortexOps.h"

namespace mlir::vortex {

/// Each of these builds level-2 IR before `op`, which it leaves without uses.
void lower(AppendOp op);
void lower(AttentionOp op);
void lower(CompletedPagesOp op);
void lower(FillOp op);
void lower(FillTailOp op);
void lower(GemmOp op);
void lower(GemvOp op);
void lower(MapOp op);
void lower(ReduceOp op);
void lower(RepeatOp op);
void lower(ReshapeOp op);
void lower(ShiftOp op);
void lower(SoftmaxOp op);
void lower(StoreOp op);
void lower(TopKOp op);
void lower(TransposeOp op);
void lower(UnionOp op);

/// The same for a reduction on axis 0.
void lowerAlongRow(ReduceOp op);

/// Gives a batched `f32` map the 16-bit type of what a `gemm` multiplies it by,
/// if that rounds nothing. The product can then use the tensor cores.
void narrowFactors(Block &block);

/// Replaces a dense matmul by linalg ops.
LogicalResult lowerToLinalg(MatmulOp op);

} // namespace mlir::vortex

#endif // VORTEX_LIB_CONVERSION_VORTEXTOTILE_LOWERINGS_H
