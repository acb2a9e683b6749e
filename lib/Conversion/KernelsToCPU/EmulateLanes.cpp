//===- EmulateLanes.cpp - GPU kernels to calls of the emulator ------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "BlockFunction.h"
#include "vortex/Conversion/KernelsToCPU/Passes.h"
#include "vortex/Conversion/LLVMCommon/Lowering.h"
#include "vortex/Emulator/Emulator.h"

#include "mlir/Conversion/LLVMCommon/MemRefBuilder.h"
#include "mlir/Conversion/LLVMCommon/Pattern.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/NVGPU/IR/NVGPUDialect.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/Interfaces/DataLayoutInterfaces.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::vortex {
#define GEN_PASS_DEF_EMULATELANESPASS
#include "vortex/Conversion/KernelsToCPU/Passes.h.inc"
} // namespace mlir::vortex

using namespace mlir;
using namespace mlir::vortex;
namespace emulator = ::vortex::emulator;

/// Calls a function of Emulator.h, which is declared on first use.
static Value callEmulator(ImplicitLocOpBuilder &b, StringRef function,
                          ValueRange operands, Type result = {}) {
  auto module =
      b.getInsertionBlock()->getParentOp()->getParentOfType<ModuleOp>();
  std::string name = ("vortexEmulator" + function).str();
  auto callee = module.lookupSymbol<LLVM::LLVMFuncOp>(name);
  if (!callee) {
    auto atStart = OpBuilder::atBlockBegin(module.getBody());
    callee = LLVM::LLVMFuncOp::create(
        atStart, module.getLoc(), name,
        LLVM::LLVMFunctionType::get(
            result ? result : LLVM::LLVMVoidType::get(b.getContext()),
            llvm::to_vector(operands.getTypes())));
  }
  return LLVM::CallOp::create(b, callee, operands).getResult();
}

static int64_t getElementBytes(TypedValue<MemRefType> memref) {
  Type element = memref.getType().getElementType();
  return static_cast<int64_t>(DataLayout().getTypeSize(element));
}

namespace {
/// Rewrites the body of one kernel. Each `emulate` returns the values that
/// replace the op's results.
class LaneEmulation {
public:
  LaneEmulation(LLVM::LLVMFuncOp function, LaunchShape shape)
      : function(function), shape(shape), b(function.getLoc(), function),
        converter(function.getContext()), packing(converter),
        pointer(LLVM::LLVMPointerType::get(function.getContext())) {}

  void run();

private:
  using Results = SmallVector<Value, 2>;

  Results emulate(gpu::BarrierOp op);
  Results emulate(gpu::DynamicSharedMemoryOp op);
  Results emulate(gpu::LaneIdOp op);
  Results emulate(gpu::ShuffleOp op);
  Results emulate(nvgpu::DeviceAsyncCopyOp op);
  Results emulate(nvgpu::DeviceAsyncCreateGroupOp op);
  Results emulate(nvgpu::DeviceAsyncWaitOp op);
  Results emulate(nvgpu::LdMatrixOp op);
  Results emulate(nvgpu::MmaSyncOp op);
  Results emulate(NVVM::MmaOp op);
  Results emulate(NVVM::ReduxOp op);
  Results emulate(NVVM::SyncWarpOp op);
  Results emulate(NVVM::VoteSyncOp op);

  /// Runs an m16n8 product of the registers of A, B and C, in that order,
  /// and returns the address of the four sums.
  Value multiply(ValueRange registers, emulator::MmaType type);

  /// Has the emulator check an access, and returns its address.
  Value check(TypedValue<MemRefType> memref, ValueRange indices, Value bytes,
              int64_t alignment);
  template <typename Op>
  void checkVectorAccess(Op op, Value mask = {});
  void checkAccesses(Operation *op);

  /// Returns a number that tells this collective from the kernel's others.
  Value createSite() { return createI64(b, numSites++); }

  LLVM::LLVMFuncOp function;
  LaunchShape shape;
  ImplicitLocOpBuilder b;
  HostTypeConverter converter;
  ArgumentPacking packing;
  Type pointer;
  int64_t numSites = 0;
};
} // namespace

//===----------------------------------------------------------------------===//
// Memory
//===----------------------------------------------------------------------===//

Value LaneEmulation::check(TypedValue<MemRefType> memref, ValueRange indices,
                           Value bytes, int64_t alignment) {
  MemRefType type = memref.getType();
  MemRefDescriptor descriptor(packing.toLLVM(b, memref));
  auto addressOf = [&](ValueRange position) {
    return LLVM::getStridedElementPtr(b, b.getLoc(), converter, type,
                                      descriptor, position);
  };
  SmallVector<Value> position, lastPosition;
  for (auto [axis, index] : llvm::enumerate(indices)) {
    position.push_back(packing.toLLVM(b, index));
    lastPosition.push_back(LLVM::SubOp::create(
        b, descriptor.size(b, b.getLoc(), static_cast<unsigned>(axis)),
        createI64(b, 1)));
  }
  Value address = addressOf(position);
  Value begin = descriptor.bufferPtr(b, b.getLoc(), converter, type);
  Value end = LLVM::GEPOp::create(
      b, pointer, b.getI8Type(), addressOf(lastPosition),
      ArrayRef<LLVM::GEPArg>{static_cast<int32_t>(getElementBytes(memref))});
  bool isShared = nvgpu::NVGPUDialect::hasSharedMemoryAddressSpace(type);
  callEmulator(b, "CheckAccess",
               {address, bytes, createI64(b, alignment), begin, end,
                createI64(b, isShared)});
  return address;
}

template <typename Op>
void LaneEmulation::checkVectorAccess(Op op, Value mask) {
  VectorType type = op.getVectorType();
  if (type.getRank() != 1)
    return;
  int64_t elementBytes = getElementBytes(op.getBase());
  int64_t length = type.getNumElements();
  Value bytes = createI64(b, length * elementBytes);
  if (mask) {
    // The access reaches to the last element that is enabled.
    SmallVector<int64_t> ends;
    for (int64_t i = 1; i <= length; ++i)
      ends.push_back(i * elementBytes);
    Value all = arith::ConstantOp::create(b, b.getI64VectorAttr(ends));
    Value none = arith::ConstantOp::create(b, b.getZeroAttr(all.getType()));
    bytes = vector::ReductionOp::create(
        b, vector::CombiningKind::MAXUI,
        arith::SelectOp::create(b, mask, all, none));
  }
  check(op.getBase(), op.getIndices(), bytes,
        static_cast<int64_t>(op.getAlignment().value_or(elementBytes)));
}

void LaneEmulation::checkAccesses(Operation *op) {
  TypeSwitch<Operation *>(op)
      .Case<memref::AtomicRMWOp, memref::LoadOp, memref::StoreOp>(
          [&](auto access) {
            int64_t bytes = getElementBytes(access.getMemref());
            check(access.getMemref(), access.getIndices(), createI64(b, bytes),
                  bytes);
          })
      .Case<vector::LoadOp, vector::StoreOp>(
          [&](auto access) { checkVectorAccess(access); })
      .Case<vector::MaskedLoadOp, vector::MaskedStoreOp>(
          [&](auto access) { checkVectorAccess(access, access.getMask()); });
}

LaneEmulation::Results LaneEmulation::emulate(gpu::DynamicSharedMemoryOp op) {
  Value parts[] = {callEmulator(b, "SharedMemory", {}, pointer),
                   createI64(b, shape.sharedBytes)};
  ArrayRef<Value> scalars = parts;
  return {packing.rebuild(b, op.getType(), scalars)};
}

LaneEmulation::Results LaneEmulation::emulate(nvgpu::DeviceAsyncCopyOp op) {
  int64_t elementBytes = getElementBytes(op.getDst());
  int64_t size = op.getDstElements().getSExtValue() * elementBytes;
  Value bytes = createI64(b, size);
  Value sourceBytes = bytes;
  if (Value count = op.getSrcElements())
    sourceBytes = LLVM::MulOp::create(b, packing.toLLVM(b, count),
                                      createI64(b, elementBytes));
  callEmulator(b, "CopyAsync",
               {check(op.getDst(), op.getDstIndices(), bytes, size),
                check(op.getSrc(), op.getSrcIndices(), sourceBytes, size),
                bytes, sourceBytes});
  return {ub::PoisonOp::create(b, op.getType())};
}

LaneEmulation::Results
LaneEmulation::emulate(nvgpu::DeviceAsyncCreateGroupOp op) {
  callEmulator(b, "CommitGroup", {});
  return {ub::PoisonOp::create(b, op.getType())};
}

LaneEmulation::Results LaneEmulation::emulate(nvgpu::DeviceAsyncWaitOp op) {
  callEmulator(b, "WaitGroups", createI64(b, op.getNumGroups().value_or(0)));
  return {};
}

//===----------------------------------------------------------------------===//
// Collectives
//===----------------------------------------------------------------------===//

LaneEmulation::Results LaneEmulation::emulate(gpu::LaneIdOp op) {
  Value thread = callEmulator(b, "ThreadId", {}, b.getI64Type());
  Value lane = LLVM::URemOp::create(b, thread, createI64(b, emulator::kLanes));
  return {arith::IndexCastOp::create(b, b.getIndexType(), lane)};
}

LaneEmulation::Results LaneEmulation::emulate(gpu::BarrierOp op) {
  callEmulator(b, "SyncBlock", createSite());
  return {};
}

LaneEmulation::Results LaneEmulation::emulate(NVVM::SyncWarpOp op) {
  callEmulator(b, "SyncWarp", {createSite(), op.getMask()});
  return {};
}

LaneEmulation::Results LaneEmulation::emulate(NVVM::VoteSyncOp op) {
  Value vote = arith::ExtUIOp::create(b, b.getI32Type(), op.getPred());
  Value ballot = callEmulator(b, "Ballot", {createSite(), op.getMask(), vote},
                              b.getI32Type());
  if (op.getKind() == NVVM::VoteSyncKind::ballot)
    return {ballot};
  Value any = arith::CmpIOp::create(b, arith::CmpIPredicate::ne, ballot,
                                    arith::ConstantIntOp::create(b, 0, 32));
  if (op.getKind() == NVVM::VoteSyncKind::any)
    return {any};
  Value all =
      arith::CmpIOp::create(b, arith::CmpIPredicate::eq, ballot, op.getMask());
  if (op.getKind() == NVVM::VoteSyncKind::all)
    return {all};
  return {arith::CmpIOp::create(b, arith::CmpIPredicate::eq, any, all)};
}

LaneEmulation::Results LaneEmulation::emulate(gpu::ShuffleOp op) {
  Type i32 = b.getI32Type();
  Value laneMask = arith::ConstantIntOp::create(b, emulator::kLanes - 1, 32);
  Value thread = callEmulator(b, "ThreadId", {}, b.getI64Type());
  Value lane = arith::AndIOp::create(b, arith::TruncIOp::create(b, i32, thread),
                                     laneMask);
  Value source = arith::AndIOp::create(b, op.getOffset(), laneMask);
  switch (op.getMode()) {
  case gpu::ShuffleMode::XOR:
    source = arith::XOrIOp::create(b, lane, source);
    break;
  case gpu::ShuffleMode::UP:
    source = arith::SubIOp::create(b, lane, source);
    break;
  case gpu::ShuffleMode::DOWN:
    source = arith::AddIOp::create(b, lane, source);
    break;
  case gpu::ShuffleMode::IDX:
    break;
  }
  Value valid =
      arith::CmpIOp::create(b, arith::CmpIPredicate::ule, source, laneMask);
  Value result =
      callEmulator(b, "Shuffle",
                   {createSite(), op.getWidth(),
                    b.createOrFold<arith::BitcastOp>(i32, op.getValue()),
                    arith::SelectOp::create(b, valid, source, lane)},
                   i32);
  return {b.createOrFold<arith::BitcastOp>(op.getValue().getType(), result),
          valid};
}

LaneEmulation::Results LaneEmulation::emulate(NVVM::ReduxOp op) {
  return {callEmulator(b, "Sum",
                       {createSite(), op.getMaskAndClamp(), op.getVal()},
                       b.getI32Type())};
}

LaneEmulation::Results LaneEmulation::emulate(nvgpu::LdMatrixOp op) {
  constexpr int64_t kRowBytes = 16;
  auto words = VectorType::get(4, b.getI32Type());
  auto atStart =
      ImplicitLocOpBuilder::atBlockBegin(b.getLoc(), &function.front());
  Value fragments = LLVM::AllocaOp::create(atStart, pointer, words,
                                           createI64(atStart, 1), kRowBytes);
  Value row = check(op.getSrcMemref(), op.getIndices(), createI64(b, kRowBytes),
                    kRowBytes);
  callEmulator(b, "LoadMatrices",
               {createSite(), row, fragments, createI64(b, op.getTranspose())});
  VectorType type = op.getType();
  Value flat = vector::BitCastOp::create(
      b, VectorType::get(type.getNumElements(), type.getElementType()),
      LLVM::LoadOp::create(b, words, fragments));
  return {vector::ShapeCastOp::create(b, type, flat)};
}

Value LaneEmulation::multiply(ValueRange registers, emulator::MmaType type) {
  auto atStart =
      ImplicitLocOpBuilder::atBlockBegin(b.getLoc(), &function.front());
  Value fragments =
      LLVM::AllocaOp::create(atStart, pointer, b.getI8Type(),
                             createI64(atStart, sizeof(emulator::MmaFragments)),
                             alignof(emulator::MmaFragments));
  auto getRegister = [&](size_t index) -> Value {
    return LLVM::GEPOp::create(
        b, pointer, b.getI32Type(), fragments,
        ArrayRef<LLVM::GEPArg>{static_cast<int32_t>(index)});
  };
  for (auto [index, value] : llvm::enumerate(registers))
    LLVM::StoreOp::create(b, packing.toLLVM(b, value), getRegister(index),
                          alignof(emulator::MmaFragments));
  callEmulator(
      b, "Mma",
      {createSite(), fragments, createI64(b, static_cast<int64_t>(type))});
  return getRegister(offsetof(emulator::MmaFragments, c) / sizeof(float));
}

LaneEmulation::Results LaneEmulation::emulate(NVVM::MmaOp op) {
  bool isBF16 = op.getMultiplicandAPtxType() == NVVM::MMATypes::bf16;
  auto type = isBF16 ? emulator::MmaType::BF16 : emulator::MmaType::I8;
  return {
      LLVM::LoadOp::create(b, op.getType(), multiply(op->getOperands(), type))};
}

LaneEmulation::Results LaneEmulation::emulate(nvgpu::MmaSyncOp op) {
  SmallVector<Value> registers;
  for (TypedValue<VectorType> fragment : {op.getMatrixA(), op.getMatrixB()})
    for (int64_t i = 0; i < fragment.getType().getDimSize(0); ++i)
      registers.push_back(vector::ExtractOp::create(b, fragment, i));
  auto flat = VectorType::get(4, b.getF32Type());
  registers.push_back(vector::ShapeCastOp::create(b, flat, op.getMatrixC()));
  emulator::MmaType type =
      TypeSwitch<Type, emulator::MmaType>(getElementTypeOrSelf(op.getMatrixA()))
          .Case([](BFloat16Type) { return emulator::MmaType::BF16; })
          .Case([](Float32Type) { return emulator::MmaType::TF32; })
          .Default(emulator::MmaType::F16);
  Value address = multiply(registers, type);
  Value sums = LLVM::LoadOp::create(b, flat, address, alignof(float));
  return {vector::ShapeCastOp::create(b, op.getType(), sums)};
}

/// Whether the emulator has this form of an op. If not, the op stays, and the
/// conversion to LLVM reports it.
static bool isEmulated(Operation *op) {
  return TypeSwitch<Operation *, bool>(op)
      .Case([](gpu::ShuffleOp shuffle) {
        Type type = shuffle.getValue().getType();
        return type.isF32() || type.isSignlessInteger(32);
      })
      .Case(
          [](NVVM::ReduxOp op) { return op.getKind() == NVVM::ReduxKind::ADD; })
      .Case([](nvgpu::LdMatrixOp load) { return load.getNumTiles() == 4; })
      .Case([](nvgpu::MmaSyncOp mma) {
        unsigned bits = mma.getMatrixA().getType().getElementTypeBitWidth();
        return mma.getMmaShapeAsArray() ==
                   std::array<int64_t, 3>{16, 8, 256 / bits} &&
               (bits == 16 || mma.getTf32Enabled()) &&
               mma.getMatrixC().getType().getElementType().isF32();
      })
      .Case([](NVVM::MmaOp mma) {
        if (mma.getMultiplicandAPtxType() == NVVM::MMATypes::s8)
          return mma.getMultiplicandBPtxType() == NVVM::MMATypes::s8 &&
                 mma.getIntOverflowBehavior() ==
                     NVVM::MMAIntOverflow::wrapped &&
                 mma.getShape().getK() == 32;
        return mma.getMultiplicandAPtxType() == NVVM::MMATypes::bf16 &&
               mma.getShape().getK() == 16;
      })
      .Default(true);
}

void LaneEmulation::run() {
  function.walk([&](gpu::ThreadIdOp op) {
    replaceIndex(
        op,
        [](ImplicitLocOpBuilder &b) {
          return callEmulator(b, "ThreadId", {}, b.getI64Type());
        },
        0);
  });
  function.walk([&](gpu::BlockDimOp op) {
    replaceIndex(
        op,
        [&](ImplicitLocOpBuilder &b) { return createI64(b, shape.threads); },
        1);
  });
  function.walk([&](Operation *op) {
    if (op == function || !isEmulated(op))
      return;
    b.setLoc(op->getLoc());
    b.setInsertionPoint(op);
    checkAccesses(op);
    TypeSwitch<Operation *>(op)
        .Case<gpu::BarrierOp, gpu::DynamicSharedMemoryOp, gpu::LaneIdOp,
              gpu::ShuffleOp, nvgpu::DeviceAsyncCopyOp,
              nvgpu::DeviceAsyncCreateGroupOp, nvgpu::DeviceAsyncWaitOp,
              nvgpu::LdMatrixOp, nvgpu::MmaSyncOp, NVVM::MmaOp, NVVM::ReduxOp,
              NVVM::SyncWarpOp, NVVM::VoteSyncOp>([&](auto typed) {
          op->replaceAllUsesWith(emulate(typed));
          op->erase();
        });
  });
}

static LogicalResult emulateKernel(ImplicitLocOpBuilder &b,
                                   gpu::GPUFuncOp kernel, LaunchShape shape) {
  LLVM::LLVMFuncOp lane =
      createBlockFunction(b, (kernel.getName() + ".lane").str());
  if (failed(moveKernelBody(kernel, lane)))
    return failure();
  LaneEmulation(lane, shape).run();

  LLVM::LLVMFuncOp block = createBlockFunction(b, kernel.getName());
  b.setInsertionPointToStart(&block.front());
  SmallVector<Value> operands = {LLVM::AddressOfOp::create(b, lane)};
  llvm::append_range(operands, block.getArguments());
  operands.push_back(createI64(b, shape.threads));
  operands.push_back(createI64(b, shape.sharedBytes));
  callEmulator(b, "RunBlock", operands);
  LLVM::ReturnOp::create(b, ValueRange());
  return success();
}

namespace {
struct EmulateLanesPass
    : mlir::vortex::impl::EmulateLanesPassBase<EmulateLanesPass> {
  void runOnOperation() override {
    if (failed(replaceKernels(getOperation(), emulateKernel)))
      signalPassFailure();
  }
};
} // namespace
