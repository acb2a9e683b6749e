//===- KernelABI.cpp - How host code and kernels meet ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "vortex/Conversion/LLVMCommon/KernelABI.h"

#include "mlir/Dialect/NVGPU/IR/NVGPUDialect.h"

using namespace mlir;
using namespace mlir::vortex;

static constexpr StringLiteral kSharedBytesAttrName = "dynamic_shared_bytes";

FailureOr<LaunchShape> LaunchShape::get(gpu::GPUFuncOp kernel) {
  std::optional<ArrayRef<int32_t>> block = kernel.getKnownBlockSize();
  auto bytes = kernel->getAttrOfType<IntegerAttr>(kSharedBytesAttrName);
  if (!block || !bytes || !bytes.getType().isSignlessInteger(32))
    return kernel.emitOpError("expected a kernel from --vortex-link-kernels");
  return LaunchShape{block->front(), static_cast<int32_t>(bytes.getInt())};
}

void LaunchShape::attachTo(gpu::GPUFuncOp kernel) const {
  Builder b(kernel.getContext());
  kernel.setKnownBlockSizeAttr(b.getDenseI32ArrayAttr({threads, 1, 1}));
  kernel->setAttr(kSharedBytesAttrName, b.getI32IntegerAttr(sharedBytes));
}

FailureOr<gpu::GPUModuleOp> mlir::vortex::getLinkedKernels(ModuleOp module) {
  auto modules = module.getOps<gpu::GPUModuleOp>();
  if (llvm::hasSingleElement(modules))
    return *modules.begin();
  return emitError(module.getLoc())
         << "expected the one gpu.module that --vortex-link-kernels makes, but "
            "got "
         << llvm::range_size(modules);
}

LLVM::LLVMFunctionType mlir::vortex::getRunBlockType(MLIRContext *context) {
  Type i64 = IntegerType::get(context, 64);
  return LLVM::LLVMFunctionType::get(
      LLVM::LLVMVoidType::get(context),
      {LLVM::LLVMPointerType::get(context), i64, i64});
}

Value mlir::vortex::createI64(ImplicitLocOpBuilder &b, int64_t value) {
  return LLVM::ConstantOp::create(b, b.getI64IntegerAttr(value));
}

Value mlir::vortex::getWordAddress(ImplicitLocOpBuilder &b, Value base,
                                   int64_t index) {
  return LLVM::GEPOp::create(
      b, base.getType(), b.getI64Type(), base,
      ArrayRef<LLVM::GEPArg>{static_cast<int32_t>(index)});
}

//===----------------------------------------------------------------------===//
// ArgumentPacking
//===----------------------------------------------------------------------===//

namespace {
/// An integer in a memref's descriptor, and its value if that is static.
struct Field {
  SmallVector<int64_t, 2> position;
  int64_t value;
  /// Whether it follows from the other fields, as a packed memref's strides do.
  bool isImplied = false;

  bool isPassed() const { return ShapedType::isDynamic(value) && !isImplied; }
};
} // namespace

static constexpr int64_t kAllocatedPointer = 0;
static constexpr int64_t kAlignedPointer = 1;

/// Returns the offset, the sizes and the strides.
static SmallVector<Field> getFields(MemRefType type) {
  auto [strides, offset] = type.getStridesAndOffset();
  SmallVector<Field> fields = {{{2}, offset}};
  for (int64_t axis = 0; axis < type.getRank(); ++axis)
    fields.push_back({{3, axis}, type.getDimSize(axis)});
  for (int64_t axis = 0; axis < type.getRank(); ++axis)
    fields.push_back({{4, axis}, strides[axis], type.getLayout().isIdentity()});
  return fields;
}

static Value castTo(ImplicitLocOpBuilder &b, Type type, Value value) {
  if (value.getType() == type)
    return value;
  return UnrealizedConversionCastOp::create(b, type, value).getResult(0);
}

int64_t ArgumentPacking::countScalars(Type type) {
  auto memref = dyn_cast<MemRefType>(type);
  return 1 + (memref ? llvm::count_if(getFields(memref),
                                      std::mem_fn(&Field::isPassed))
                     : 0);
}

FailureOr<SmallVector<Type>>
ArgumentPacking::getScalarTypes(FunctionOpInterface function) {
  SmallVector<Type> scalars;
  for (Type type : function.getArgumentTypes()) {
    auto memref = dyn_cast<MemRefType>(type);
    bool passable =
        memref
            ? memref.isStrided() && !memref.getMemorySpace()
            : isa<IndexType, nvgpu::TensorMapDescriptorType>(type) ||
                  (type.isIntOrFloat() && type.getIntOrFloatBitWidth() <= 64);
    if (!passable || !converter.convertType(type))
      return function.emitOpError()
             << "expected scalars and strided memrefs in the default memory "
                "space as arguments, but got "
             << type;
    if (!memref) {
      scalars.push_back(converter.convertType(type));
      continue;
    }
    scalars.push_back(LLVM::LLVMPointerType::get(type.getContext()));
    for (const Field &field : getFields(memref))
      if (field.isPassed())
        scalars.push_back(converter.getIndexType());
  }
  return scalars;
}

Value ArgumentPacking::toLLVM(ImplicitLocOpBuilder &b, Value value) {
  return castTo(b, converter.convertType(value.getType()), value);
}

void ArgumentPacking::flatten(ImplicitLocOpBuilder &b, Value value,
                              SmallVectorImpl<Value> &scalars) {
  Value converted = toLLVM(b, value);
  auto memref = dyn_cast<MemRefType>(value.getType());
  if (!memref)
    return scalars.push_back(converted);
  scalars.push_back(
      LLVM::ExtractValueOp::create(b, converted, kAlignedPointer));
  for (const Field &field : getFields(memref))
    if (field.isPassed())
      scalars.push_back(
          LLVM::ExtractValueOp::create(b, converted, field.position));
}

Value ArgumentPacking::rebuild(ImplicitLocOpBuilder &b, Type type,
                               ArrayRef<Value> &scalars) {
  Value first = scalars.consume_front();
  auto memref = dyn_cast<MemRefType>(type);
  if (!memref)
    return castTo(b, type, first);
  Value descriptor = LLVM::PoisonOp::create(b, converter.convertType(type));
  for (int64_t position : {kAllocatedPointer, kAlignedPointer})
    descriptor = LLVM::InsertValueOp::create(b, descriptor, first, position);
  SmallVector<Field> fields = getFields(memref);
  SmallVector<Value> values;
  for (const Field &field : fields) {
    if (field.isPassed())
      values.push_back(scalars.consume_front());
    else if (ShapedType::isStatic(field.value))
      values.push_back(createI64(b, field.value));
    else
      values.emplace_back();
  }
  // An implied stride is the next axis's stride times its size.
  for (size_t i = values.size(); i-- > 0;)
    if (!values[i])
      values[i] = LLVM::MulOp::create(b, values[i + 1],
                                      values[i + 1 - memref.getRank()]);
  for (auto [field, value] : llvm::zip_equal(fields, values))
    descriptor =
        LLVM::InsertValueOp::create(b, descriptor, value, field.position);
  return castTo(b, type, descriptor);
}

void ArgumentPacking::moveBody(ImplicitLocOpBuilder &b,
                               FunctionOpInterface source,
                               ArrayRef<Value> scalars) {
  SmallVector<Value> arguments;
  for (Type type : source.getArgumentTypes())
    arguments.push_back(rebuild(b, type, scalars));

  IRRewriter rewriter(b);
  Block *entry = b.getInsertionBlock();
  Region &body = *entry->getParent();
  Block *sourceEntry = &source.front();
  rewriter.inlineRegionBefore(source.getFunctionBody(), body, body.end());
  rewriter.mergeBlocks(sourceEntry, entry, arguments);
  for (Block &block : body) {
    Operation *terminator = block.getTerminator();
    if (terminator->getNumSuccessors() != 0)
      continue;
    rewriter.setInsertionPoint(terminator);
    rewriter.replaceOpWithNewOp<LLVM::ReturnOp>(terminator, ValueRange());
  }
}
