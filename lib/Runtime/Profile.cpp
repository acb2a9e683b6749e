//===- Profile.cpp - Planning for given capacities ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Profile.h"
#include "Support.h"

#include <algorithm>
#include <utility>

using namespace vortex;

/// Returns the end of a part of the workspace that starts at `offset`.
static int64_t appendPart(int64_t offset, int64_t tiles, int64_t tileBytes) {
  int64_t bytes = checkedMul(tiles, tileBytes, "workspace");
  return checkedAdd(offset,
                    alignUp(bytes, abi::kWorkspaceAlignment, "workspace"),
                    "workspace");
}

Profile::Profile(std::shared_ptr<Module> module, int64_t functionIndex,
                 const VortexProfileOptions &options)
    : module(std::move(module)), functionIndex(functionIndex),
      function(this->module->getFunction(functionIndex)), options(options),
      capacities(Symbols::getCapacities(function, options)), symbols(function),
      bindings(function.numParameters) {
  // A table's entries are 32 bits wide.
  checkRange(options.rows, 0, INT32_MAX, "the capacity in rows");
  checkRange(options.pages, 0, INT32_MAX, "the capacity in pages");
  checkRange(options.tokens, 0, INT32_MAX, "the capacity in tokens");
  for (int64_t i = 0; i < function.numTables; ++i)
    checkRange(getMostRows(function.tables[i]), 0, INT32_MAX,
               "the capacity in tokens times the KV heads");
  constexpr uint64_t kKnownFlags =
      VORTEX_PROFILE_STRIDED_INPUTS | VORTEX_PROFILE_DEFER_CHECKS;
  if (uint64_t unknown = options.flags & ~kKnownFlags)
    refuse("unknown profile flags ", unknown);

  // Refuse a result whose size overflows now, rather than when it is asked for.
  for (int64_t i = getNumArguments(function); i < function.numParameters; ++i) {
    VortexResultSize size = {};
    getResultSize(i - getNumArguments(function), size);
  }

  int64_t temporaryBytes = planTemporaries();
  std::vector<int64_t> scratchOffsets;
  int64_t scratchEnd = planScratch(temporaryBytes, scratchOffsets);
  std::vector<int64_t> arrayOffsets;
  int64_t arraysEnd = planSelections(scratchEnd, arrayOffsets);
  workspace = std::make_unique<Buffer>(this->module->getContext(),
                                       planCopies(arraysEnd));

  for (int64_t i = 0; i < function.numParameters; ++i) {
    bindings[i].buffer = static_cast<int64_t>(buffers.size());
    bool isTable = function.parameters[i].kind == abi::Kind::Table;
    buffers.resize(buffers.size() + (isTable ? 3 : 1));
  }
  Device &device = getContext().getDevice();
  for (int64_t i = 0; i < function.numScratch; ++i) {
    const abi::Scratch &scratch = function.scratch[i];
    buffers.push_back({workspace->getData() + scratchOffsets[i], 0});
    if (!scratch.contents)
      continue;
    int64_t elements =
        capacities.countElements(scratch.shape, scratch.rank, "workspace");
    workspace->write(scratchOffsets[i], scratch.contents,
                     elements * scratch.elementBytes,
                     device.getFacts().ownStream);
    device.synchronize(device.getFacts().ownStream);
  }
  auto nextArrays = static_cast<int64_t>(buffers.size());
  for (int64_t i = 0; i < function.numTables; ++i) {
    const abi::Table &table = function.tables[i];
    int64_t owner = table.isSelection() ? table.result : table.parameter;
    tableBuffers.push_back(owner == abi::kNone
                               ? std::exchange(nextArrays, nextArrays + 3)
                               : bindings[owner].buffer);
  }
  for (int64_t offset : arrayOffsets)
    buffers.push_back({workspace->getData() + offset, 0});
  buffers.push_back({workspace->getData(), temporaryBytes});
  buffers.push_back({device.getFacts().deviceStatus, abi::kNumFaults});
}

bool Profile::isOverSlots(const abi::Table &table) const {
  return function.parameters[table.parameter].kind == abi::Kind::Slots;
}

int64_t Profile::getMostRows(const abi::Table &table) const {
  if (!isOverSlots(table))
    return options.rows;
  return checkedMul(options.tokens, table.kvHeads,
                    function.parameters[table.parameter].name);
}

int64_t Profile::getMostTiles(abi::Kind kind, const abi::Table &table) const {
  int64_t rows = getMostRows(table);
  if (kind == abi::Kind::Batched)
    return rows;
  return getRoom(table, rows, isOverSlots(table) ? rows : options.pages);
}

// Each factor is below 2^31.
int64_t Profile::getRoom(const abi::Table &table, int64_t rows,
                         int64_t positions) {
  if (!table.isSelection())
    return positions;
  return std::min(positions, rows * table.perRow +
                                 positions * table.share / abi::kWholeShare);
}

int64_t Profile::planTemporaries() const {
  int64_t offset = 0;
  for (int64_t i = 0; i < function.numTemporaries; ++i) {
    const abi::Temporary &temporary = function.temporaries[i];
    const abi::Table &table = function.tables[temporary.table];
    int64_t tiles = temporary.fixed;
    for (auto [each, count] :
         {std::pair(temporary.perRow, getMostRows(table)),
          std::pair(temporary.perPosition,
                    getMostTiles(abi::Kind::Ragged, table)),
          std::pair(temporary.perProcessor,
                    getContext().getDevice().getFacts().processors)})
      tiles =
          checkedAdd(tiles, checkedMul(each, count, "workspace"), "workspace");
    offset = appendPart(offset, tiles, temporary.tileBytes);
  }
  return offset;
}

int64_t Profile::planScratch(int64_t offset,
                             std::vector<int64_t> &offsets) const {
  for (int64_t i = 0; i < function.numScratch; ++i) {
    const abi::Scratch &scratch = function.scratch[i];
    offsets.push_back(offset);
    offset = appendPart(
        offset,
        capacities.countElements(scratch.shape, scratch.rank, "workspace"),
        scratch.elementBytes);
  }
  return offset;
}

int64_t Profile::planSelections(int64_t offset,
                                std::vector<int64_t> &offsets) const {
  for (int64_t i = 0; i < function.numTables; ++i) {
    const abi::Table &table = function.tables[i];
    if (!table.isSelection() || table.result != abi::kNone)
      continue;
    int64_t rows = getMostRows(table);
    for (int64_t entries :
         {rows + 1, getMostTiles(abi::Kind::Table, table), rows}) {
      offsets.push_back(offset);
      offset = appendPart(offset, entries, sizeof(int32_t));
    }
  }
  return offset;
}

int64_t Profile::planCopies(int64_t offset) {
  if (!(options.flags & VORTEX_PROFILE_STRIDED_INPUTS))
    return offset;
  for (int64_t i = 0; i < function.numParameters; ++i) {
    const abi::Parameter &parameter = function.parameters[i];
    if (parameter.access != abi::Access::Read ||
        parameter.kind == abi::Kind::Table ||
        parameter.kind == abi::Kind::Scalar ||
        parameter.kind == abi::Kind::Paged || takesStrides(parameter))
      continue;
    Binding &binding = bindings[i];
    binding.hasCopy = true;
    binding.copyOffset = offset;
    if (parameter.kind == abi::Kind::Slots)
      binding.copyTiles = options.tokens;
    for (int64_t table : module->getTables(functionIndex, i))
      binding.copyTiles =
          std::max(binding.copyTiles,
                   getMostTiles(parameter.kind, function.tables[table]));
    if (parameter.kind == abi::Kind::Dense)
      binding.copyTiles = capacities.countElements(parameter);
    offset = appendPart(offset, binding.copyTiles, getTileBytes(parameter));
  }
  return offset;
}

const abi::Parameter &Profile::getResult(int64_t result) const {
  int64_t first = getNumArguments(function);
  checkRange(result, 0, function.numParameters - first - 1,
             "the result's index");
  return function.parameters[first + result];
}

void Profile::getResultSize(int64_t result, VortexResultSize &size) const {
  const abi::Parameter &parameter = getResult(result);
  if (parameter.kind == abi::Kind::Dense) {
    size.rows = size.tiles = 0;
    size.bytes = checkedMul(capacities.countElements(parameter),
                            getTileBytes(parameter), parameter.name);
    return;
  }
  int64_t first = getNumArguments(function);
  const abi::Table &table =
      function.tables[module->getTables(functionIndex, first + result).front()];
  size.rows = getMostRows(table);
  size.tiles = getMostTiles(parameter.kind, table);
  size.bytes = checkedMul(size.tiles, getTileBytes(parameter), parameter.name);
}

void Profile::getResultShape(int64_t result, std::optional<Operands> arguments,
                             int64_t *shape) const {
  const abi::Parameter &parameter = getResult(result);
  if (parameter.kind != abi::Kind::Dense)
    refuse("result '", parameter.name, "' is not a dense tensor");
  Symbols sizes = arguments ? Symbols(function) : capacities;
  if (arguments) {
    if (arguments->size() != getNumArguments(function))
      refuse("'", function.name, "' has ", getNumArguments(function),
             " arguments, but was given ", arguments->size());
    for (int64_t i = 0; i < arguments->size(); ++i) {
      const abi::Parameter &argument = function.parameters[i];
      if (argument.kind == abi::Kind::Dense)
        sizes.bind(argument,
                   Tensor(requireStruct(arguments->getTensor(i), argument.name),
                          argument));
    }
    for (const abi::Condition &condition : module->getConditions(functionIndex))
      sizes.check(condition);
  }
  sizes.checkSigns(parameter.shape, parameter.rank, parameter.name);
  if (parameter.rank > 0)
    require(shape, "shape");
  for (int64_t axis = 0; axis < parameter.rank; ++axis)
    shape[axis] = sizes.evaluate(parameter.shape[axis]);
}
