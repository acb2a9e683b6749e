//===- Target.cpp - Facts about each chip ---------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "vortex/Target/Target.h"

using namespace mlir;
using namespace mlir::vortex;

// clang-format off
static constexpr Target kTargets[] = {
  // name    cc  PTX lanes load line warps  shared: block, SM  SMs
  {"cpu",     0,  0,   1,   64,  64,    1,       0,      0,   0},
  {"sm_80",  80, 74,  32,   16, 128,   32,  166912, 167936, 108},
  {"sm_86",  86, 74,  32,   16, 128,   32,  101376, 102400,  84},
  {"sm_89",  89, 81,  32,   16, 128,   32,  101376, 102400, 128},
  {"sm_90a", 90, 80,  32,   16, 128,   32,  232448, 233472, 132},
};
// clang-format on

ArrayRef<Target> mlir::vortex::getTargets() { return kTargets; }

const Target *mlir::vortex::lookupTarget(StringRef name) {
  for (const Target &target : kTargets)
    if (target.name == name)
      return &target;
  return nullptr;
}

const Target *
mlir::vortex::lookupTarget(StringRef name,
                           function_ref<InFlightDiagnostic()> emitError) {
  if (const Target *target = lookupTarget(name))
    return target;
  InFlightDiagnostic diagnostic = emitError();
  diagnostic << "unknown target '" << name << "'; expected one of ";
  llvm::interleaveComma(kTargets, diagnostic, [&](const Target &target) {
    diagnostic << target.name;
  });
  return nullptr;
}
