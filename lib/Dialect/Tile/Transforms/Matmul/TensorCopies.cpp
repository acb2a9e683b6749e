//===- TensorCopies.cpp - Fills and saves that go by TMA ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "TensorCopies.h"

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/NVGPU/IR/NVGPUDialect.h"
#include "mlir/IR/IRMapping.h"
#include "vortex/Dialect/Tile/IR/IndexBuilder.h"

using namespace mlir;
using namespace mlir::vortex;
using namespace mlir::vortex::tile;

/// The host encodes a map whose box is `lines` lines of one panel of `ring`, or
/// only the first `usedLines` of them.
static Value buildTensorMap(KernelOp kernel, Value buffer, StageRing ring,
                            int64_t lines, bool fetchesAhead,
                            Value usedLines = {}) {
  auto type = cast<MemRefType>(buffer.getType());
  SmallVector<int64_t> box(type.getRank() - 2, 1);
  box.append({lines, ring.getPanelColumns()});

  ImplicitLocOpBuilder b(kernel.getLoc(), kernel);
  Type element = type.getElementType();
  auto space = b.getAttr<gpu::AddressSpaceAttr>(gpu::AddressSpace::Workgroup);
  auto mapType = nvgpu::TensorMapDescriptorType::get(
      b.getContext(),
      MemRefType::get(box, element, MemRefLayoutAttrInterface(), space),
      nvgpu::TensorMapSwizzleKind::SWIZZLE_128B,
      fetchesAhead ? nvgpu::TensorMapL2PromoKind::L2PROMO_256B
                   : nvgpu::TensorMapL2PromoKind::L2PROMO_128B,
      nvgpu::TensorMapOOBKind::OOB_ZERO,
      nvgpu::TensorMapInterleaveKind::INTERLEAVE_NONE);
  Value unranked =
      memref::CastOp::create(b, UnrankedMemRefType::get(element, {}), buffer);
  auto sizes = llvm::map_to_vector(
      box, [&](int64_t size) { return IndexBuilder(b).get(size); });
  if (usedLines)
    sizes[sizes.size() - 2] = usedLines;
  return nvgpu::TmaCreateDescriptorOp::create(b, mapType, unranked, sizes);
}

TensorLoad::TensorLoad(FillStageOp fill, const StageGroup &group,
                       const MatmulConfig &config, const CacheHints &hints)
    : fill(fill), ring(fill.getRing().getType()) {
  auto kernel = fill->getParentOfType<KernelOp>();
  StageMatmulOp first = group.matmuls.front();
  bool isLeft = fill.getRing() == first.getLhs();
  sharers = isLeft ? config.clusterN : config.clusterM;
  stride = isLeft ? config.clusterM : 1;
  lines = ring.getLines() / sharers;
  evictsFirst = !isLeft && hints.evictsRight;
  bool fetchesAhead = hints.fetchesAhead && ring.getPanels() == 1;

  TypedValue<MemRefType> buffer = fill.getBuffer();
  int64_t axis = buffer.getType().getRank() - 2;
  int64_t size = buffer.getType().getDimSize(axis);
  bool hasEdge = ShapedType::isDynamic(size) || size % lines != 0;
  // Lines past the edge need no zeros if a config's kernel does not sum them.
  // It never saves their results.
  if (hasEdge && kernel.getConfig() && sharers == 1 &&
      (isLeft || first.getTransposeB())) {
    ImplicitLocOpBuilder b(kernel.getLoc(), kernel);
    IndexBuilder ib(b);
    height = b.createOrFold<memref::DimOp>(buffer, axis);
    edgeLines = ib.add(ib.rem(ib.add(height, lines - 1), lines), 1);
    edgeMap =
        buildTensorMap(kernel, buffer, ring, lines, fetchesAhead, edgeLines);
  }
  if (!edgeMap || ShapedType::isDynamic(size) || size > lines)
    map = buildTensorMap(kernel, buffer, ring, lines, fetchesAhead);
  for (Value each : {map, edgeMap})
    if (each && first.getTf32())
      each.getDefiningOp()->setDiscardableAttr(
          kRoundsToTF32AttrName, UnitAttr::get(fill.getContext()));
}

Value TensorLoad::buildChoice(ImplicitLocOpBuilder &b, const IRMapping &mapping,
                              Value inside, Value atEdge) {
  if (!map || !edgeMap)
    return map ? inside : atEdge;
  IndexBuilder ib(b);
  Value top = mapping.lookupOrDefault(fill.getOffsets().drop_back().back());
  return ib.select(ib.le(ib.add(top, lines), height), inside, atEdge);
}

Value TensorLoad::buildBytes(ImplicitLocOpBuilder &b,
                             const IRMapping &mapping) {
  IndexBuilder ib(b);
  return ib.mul(buildChoice(b, mapping, ib.get(lines), edgeLines),
                sharers * getLineBytes());
}

void TensorLoad::buildMapPrefetches(ImplicitLocOpBuilder &b) const {
  for (Value each : {map, edgeMap})
    if (each)
      nvgpu::TmaPrefetchOp::create(b, each, Value());
}

Value TensorLoad::buildShare(ImplicitLocOpBuilder &b, Value rank) const {
  IndexBuilder ib(b);
  return ib.rem(ib.div(rank, stride), sharers);
}

/// TMA lists the innermost axis first.
SmallVector<Value> TensorLoad::buildCoordinates(ImplicitLocOpBuilder &b,
                                                const IRMapping &mapping,
                                                int64_t panel, Value line) {
  IndexBuilder ib(b);
  auto at = llvm::map_to_vector(llvm::reverse(fill.getOffsets()), [&](Value x) {
    return mapping.lookupOrDefault(x);
  });
  at[0] = ib.add(at[0], panel * ring.getPanelColumns());
  at[1] = ib.add(at[1], line);
  return at;
}

void TensorLoad::build(ImplicitLocOpBuilder &b, const IRMapping &mapping,
                       Value rank, Value slot, Value full) {
  IndexBuilder ib(b);
  Value share = buildShare(b, rank);
  Value receivers;
  if (sharers > 1) {
    int64_t pattern = 0;
    for (int64_t sharer : llvm::seq(sharers))
      pattern |= int64_t{1} << sharer * stride;
    Value lowest = ib.sub(rank, ib.mul(share, stride));
    receivers = ib.cast(ib.shiftLeft(pattern, lowest), b.getI16Type());
  }
  Value from = buildChoice(b, mapping, map, edgeMap);
  Value line = ib.mul(share, lines);
  for (int64_t panel : llvm::seq(ring.getPanels())) {
    SmallVector<Value> at = buildCoordinates(b, mapping, panel, line);
    Value box =
        StageRing::buildPanel(b, fill.getRing(), slot, panel, lines,
                              fill.getBuffer().getType().getRank(), line);
    auto load = nvgpu::TmaAsyncLoadOp::create(b, box, full, from, at, slot,
                                              receivers, Value());
    if (evictsFirst)
      load->setDiscardableAttr(kEvictFirstAttrName, b.getUnitAttr());
  }
}

void TensorLoad::buildPrefetch(ImplicitLocOpBuilder &b,
                               const IRMapping &mapping, Value rank) {
  IndexBuilder ib(b);
  // nvgpu has no such op. A map is a pointer in LLVM, so this cast cancels out.
  Value pointer =
      UnrealizedConversionCastOp::create(b, b.getType<LLVM::LLVMPointerType>(),
                                         buildChoice(b, mapping, map, edgeMap))
          .getResult(0);
  Value line = ib.mul(buildShare(b, rank), lines);
  for (int64_t panel : llvm::seq(ring.getPanels())) {
    SmallVector<Value> at = buildCoordinates(b, mapping, panel, line);
    for (Value &x : at)
      x = ib.cast(x, b.getI32Type());
    NVVM::CpAsyncBulkTensorPrefetchOp::create(b, pointer, at, ValueRange(),
                                              NVVM::TMALoadMode::TILE, Value());
  }
}

void tile::stageSave(KernelOp kernel, Value warp, int64_t warps, Operation *end,
                     const CacheHints &hints) {
  SmallVector<SaveOp> saves;
  kernel.walk([&](SaveOp save) { saves.push_back(save); });
  // The saves of a written kernel may overlap, and TMA keeps no order.
  if (saves.size() != 1 || !kernel.getConfig())
    return;
  SaveOp save = saves.front();
  MemRefType type = save.getBuffer().getType();
  Type element = type.getElementType();
  if (!(isa<BFloat16Type, Float16Type, Float32Type, Float8E4M3FNType,
            Float8E5M2Type>(element) ||
        element.isInteger(8) || element.isInteger(32)) ||
      !type.getLayout().isIdentity() || type.getRank() > 3)
    return;
  int64_t width = StageRing::kMaxPanelBytes / getElementBytes(type);
  if (save.getValue().getType().getShape().back() < width)
    return;

  auto b =
      ImplicitLocOpBuilder::atBlockBegin(kernel.getLoc(), kernel.getBody());
  MemRefType ringType = StageRing::getType(2 * warps, 16, width, element);
  Value ring = StageRingOp::create(b, ringType);
  Value destination = save.getBuffer();
  if (isStageable(type)) {
    destination = buildTensorMap(kernel, destination, StageRing(ringType), 16,
                                 /*fetchesAhead=*/false);
    b.setInsertionPoint(end);
    // The writes themselves may outlast the block.
    NVVM::CpAsyncBulkWaitGroupOp::create(b, b.getI32IntegerAttr(0),
                                         /*read=*/b.getUnitAttr());
  }
  b.setInsertionPoint(save);
  auto staged =
      SaveAsyncOp::create(b, save.getValue(), destination, save.getOffsets(),
                          ring, IndexBuilder(b).mul(warp, 2));
  if (hints.evictsResult)
    staged->setDiscardableAttr(kEvictFirstAttrName, b.getUnitAttr());
  save.erase();
}
