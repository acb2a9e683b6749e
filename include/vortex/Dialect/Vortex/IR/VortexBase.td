//===- VortexBase.td - What the vortex dialect's ops share ----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef VORTEX_DIALECT_VORTEX_IR_VORTEXBASE_TD
#define VORTEX_DIALECT_VORTEX_IR_VORTEXBASE_TD

include "mlir/IR/OpBase.td"
include "mlir/Interfaces/SideEffectInterfaces.td"
include "vortex/Dialect/Vortex/IR/VortexAttrs.td"
include "vortex/Dialect/Vortex/IR/VortexTypes.td"

class Vortex_Op<string mnemonic, list<Trait> traits = []>
    : Op<Vortex_Dialect, mnemonic, traits> {
  let hasVerifier = 1;
}

// An op that is written `... over %table`.
def Vortex_OverTable : NativeOpTrait<"OverTable"> {
  let cppNamespace = "::mlir::vortex";
}


// Reads the operands that are pools, and is pure if there are none.
class Vortex_ReadingOp<string mnemonic, list<Trait> traits = []>
    : Vortex_Op<mnemonic, !listconcat(traits, [Vortex_OverTable,
        DeclareOpInterfaceMethods<ConditionallySpeculatable>,
        DeclareOpInterfaceMethods<MemoryEffectsOpInterface>])> {
  let extraClassDefinition = [{
    void $cppClass::getEffects(
        SmallVectorImpl<MemoryEffects::EffectInstance> &effects) {
      addPoolReads(*this, effects);
    }
    Speculation::Speculatability $cppClass::getSpeculatability() {
      return speculatableWithoutPools(*this);
    }
  }];
}

// A factor by which fp8 tokens are stored.
def Vortex_Scale : AnyTypeOf<[F32, 0DTensorOf<[F32]>], "f32 or tensor<f32>">;

#endif // VORTEX_DIALECT_VORTEX_IR_VORTEXBASE_TD
