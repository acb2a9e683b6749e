//===- InitAll.h - Registration of Vortex's dialects and passes -----------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef VORTEX_INITALL_H
#define VORTEX_INITALL_H

namespace mlir {
class DialectRegistry;
} // namespace mlir

namespace mlir::vortex {

/// Adds Vortex's dialects, the upstream dialects that its input may hold, and
/// the interface models that its passes rely on.
void registerDialects(DialectRegistry &registry);

/// Makes Vortex's passes and pipelines available by name.
void registerPasses();

} // namespace mlir::vortex

#endif // VORTEX_INITALL_H
