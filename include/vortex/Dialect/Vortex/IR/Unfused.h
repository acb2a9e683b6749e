//===- Unfused.h - The attribute that turns fusion off --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef VORTEX_DIALECT_VORTEX_IR_UNFUSED_H
#define VORTEX_DIALECT_VORTEX_IR_UNFUSED_H

#include "llvm/ADT/StringRef.h"

namespace mlir::vortex {

/// A unit attribute of a function, each of whose paged ops keeps its own
/// kernel.
constexpr llvm::StringLiteral kUnfusedAttrName = "vortex.unfused";

} // namespace mlir::vortex

#endif // VORTEX_DIALECT_VORTEX_IR_UNFUSED_H
