//===- Identity.cpp - The element that a reduction ignores ----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "vortex/Dialect/Tile/Utils/Identity.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::vortex;

std::optional<TypedAttr> tile::getIdentity(Operation *combiner) {
  Type type = combiner->getResult(0).getType();
  if (auto real = dyn_cast<FloatType>(type);
      real && !APFloat::semanticsHasInf(real.getFloatSemantics()) &&
      isa<arith::MaximumFOp, arith::MinimumFOp>(combiner))
    return FloatAttr::get(
        real, APFloat::getLargest(real.getFloatSemantics(),
                                  isa<arith::MaximumFOp>(combiner)));
  if (!type.isIndex())
    return arith::getNeutralElement(combiner);
  using Number = std::optional<int64_t>;
  Number identity =
      TypeSwitch<Operation *, Number>(combiner)
          .Case<arith::AddIOp, arith::OrIOp, arith::XOrIOp, arith::MaxUIOp>(
              [](auto) { return 0; })
          .Case<arith::AndIOp, arith::MinUIOp>([](auto) { return -1; })
          .Case([](arith::MulIOp) { return 1; })
          .Case([](arith::MaxSIOp) { return INT64_MIN; })
          .Case([](arith::MinSIOp) { return INT64_MAX; })
          .Default(Number());
  if (!identity)
    return std::nullopt;
  return IntegerAttr::get(type, *identity);
}
