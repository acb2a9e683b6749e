//===- Execute.cpp - Checking the operands of a call, and launching it ----===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Profile.h"
#include "Support.h"

#include <algorithm>
#include <cstring>
#include <exception>

using namespace vortex;

/// The offsets of a table's arrays among its buffers.
static constexpr int64_t kIndptr = 0, kIndices = 1, kLastPageLen = 2;

Operands::Operands(const VortexOperand *first, int64_t count)
    : first(first), count(count) {
  if (count > 0)
    requireStruct(first, "operands");
  for (int64_t i = 1; i < count && first->size > sizeof(*first); ++i)
    checkNewerFields(&get(i), first->size, "operands");
}

const VortexOperand &Operands::get(int64_t i) const {
  return *reinterpret_cast<const VortexOperand *>(
      reinterpret_cast<const char *>(first) + i * first->size);
}

//===----------------------------------------------------------------------===//
// Each operand alone
//===----------------------------------------------------------------------===//

void Profile::checkOperands(Operands operands) const {
  if (operands.size() != function.numParameters)
    refuse("'", function.name, "' has ", function.numParameters,
           " arguments and results, but was given ", operands.size());

  auto getPlaceOf = [&](int64_t i) {
    return operands.getTable(i) ? operands.getTable(i)->getPlace()
                                : getPlace(*operands.getTensor(i));
  };
  Place place = getContext().getPlace();
  bool isMisplaced = false;
  for (int64_t i = 0; i < function.numParameters; ++i) {
    const abi::Parameter &parameter = function.parameters[i];
    bool isTable = parameter.kind == abi::Kind::Table;
    if ((operands.getTable(i) != nullptr) != isTable ||
        (operands.getTensor(i) != nullptr) == isTable)
      refuse("the operand for '", parameter.name, "' must hold a ",
             isTable ? "page table" : "tensor", " and nothing else");
    if (!isTable)
      requireStruct(operands.getTensor(i), parameter.name);
    if (parameter.kind != abi::Kind::Scalar)
      isMisplaced |= getPlaceOf(i) != place;
    else if (!getPlaceOf(i).isHost())
      refuse("the scalar '", parameter.name,
             "' must be in host memory, but is on ", getPlaceOf(i).str());
  }
  if (!isMisplaced)
    return;

  std::string places;
  for (int64_t i = 0; i < function.numParameters; ++i)
    if (function.parameters[i].kind != abi::Kind::Scalar)
      places +=
          concat(places.empty() ? "'" : ", '", function.parameters[i].name,
                 "' is on ", getPlaceOf(i).str());
  refuse("every operand of '", function.name, "' must be on ", place.str(),
         ", but ", places);
}

void Profile::bindTable(int64_t index, const PageTable &table) {
  const abi::Parameter &parameter = function.parameters[index];
  Binding &binding = bindings[index];
  abi::Buffer *arrays = &buffers[binding.buffer];
  arrays[kIndptr] = table.getIndptr();
  arrays[kIndices] = table.getIndices();
  arrays[kLastPageLen] = table.getLastPageLen();
  for (int64_t i : {kIndptr, kIndices, kLastPageLen})
    if (arrays[i].size > 0 &&
        reinterpret_cast<uintptr_t>(arrays[i].data) % getAlignment(parameter))
      refuse("the arrays of page table '", parameter.name,
             "' must be aligned to ", getAlignment(parameter),
             " bytes, but one is at address ", arrays[i].data);

  if (parameter.access == abi::Access::Result) {
    if (!table.isView())
      refuse("result '", parameter.name,
             "' must be a view of the caller's arrays");
    return;
  }

  table.checkPageSize(parameter);
  if (table.getRows() > options.rows)
    refuseData("page table '", parameter.name, "' has ", table.getRows(),
               " rows, but the profiled capacity is ", options.rows);
  arrays[kIndices].size = std::min(arrays[kIndices].size, options.pages);
  binding.summary.reset();
  if (!(options.flags & VORTEX_PROFILE_DEFER_CHECKS))
    binding.summary = table.summarize(parameter);
  if (binding.summary && binding.summary->pages > options.pages)
    refuseData("page table '", parameter.name, "' lists ",
               binding.summary->pages, " pages, but the profiled capacity is ",
               options.pages);
}

static const char *explainNoCopy(const abi::Parameter &parameter) {
  if (parameter.kind == abi::Kind::Paged)
    return "a pool is never copied";
  if (takesStrides(parameter))
    return "an argument whose type has strides is never copied";
  if (parameter.access != abi::Access::Read)
    return "a result is written in place";
  return "profile with VORTEX_PROFILE_STRIDED_INPUTS to have it copied";
}

void Profile::bindTensor(int64_t index, const VortexTensor &tensor) {
  const abi::Parameter &parameter = function.parameters[index];
  Binding &binding = bindings[index];
  Tensor checked(tensor, parameter);
  abi::Buffer &buffer = buffers[binding.buffer];
  if (parameter.kind == abi::Kind::Scalar) {
    buffer = {nullptr, checked.readScalar()};
    if (parameter.symbol != abi::kNone)
      symbols.bindPartitions(parameter, buffer.size, capacities);
    return;
  }
  buffer = checked.getBuffer();

  if (parameter.kind == abi::Kind::Dense)
    symbols.bind(parameter, checked);
  if (parameter.kind == abi::Kind::Slots) {
    if (buffer.size > options.tokens)
      refuseData("'", parameter.name, "' has ", buffer.size,
                 " tokens, but the profiled capacity is ", options.tokens);
    binding.largestSlot = -1;
    if (getPlace(tensor).isHost() &&
        !(options.flags & VORTEX_PROFILE_DEFER_CHECKS))
      binding.largestSlot = checked.getLargestEntry();
  }

  binding.toCopy.reset();
  if (checked.isUsable())
    return;
  if (!binding.hasCopy)
    refuse(checked.describeLayout(), "; ", explainNoCopy(parameter));
  binding.toCopy = checked;
  buffer = {workspace->getData() + binding.copyOffset,
            std::min(buffer.size, binding.copyTiles)};
}

//===----------------------------------------------------------------------===//
// Each operand against its tables
//===----------------------------------------------------------------------===//

int64_t Profile::getRows(const abi::Table &table) const {
  int64_t entries = buffers[bindings[table.parameter].buffer].size;
  return isOverSlots(table) ? entries * table.kvHeads : entries - 1;
}

abi::Buffer *Profile::getArrays(const abi::Table &table) {
  return &buffers[tableBuffers[&table - function.tables]];
}

/// Sizes a selection's arrays for the rows and positions of this call.
void Profile::bindSelection(const abi::Table &table) {
  int64_t rows = getRows(table);
  const abi::Buffer *source = &buffers[bindings[table.parameter].buffer];
  int64_t room =
      getRoom(table, rows, isOverSlots(table) ? rows : source[kIndices].size);
  abi::Buffer *arrays = getArrays(table);
  if (table.result != abi::kNone) {
    arrays[kIndices].size = std::min(arrays[kIndices].size, room);
    return;
  }
  arrays[kIndptr].size = rows + 1;
  arrays[kIndices].size = room;
  arrays[kLastPageLen].size = rows;
}

/// Only kernels know how many pages a selection lists. So a result needs room
/// for as many as it may, and an argument is left to them to check.
void Profile::checkSelected(const abi::Parameter &parameter, int64_t tiles,
                            const abi::Table &table) {
  const std::optional<TableSummary> &source = bindings[table.parameter].summary;
  if (source && parameter.access == abi::Access::Result)
    if (int64_t most = getRoom(table, getRows(table), source->pages);
        tiles < most)
      refuseData("'", parameter.name, "' has room for ", tiles,
                 " pages, but the selection from '",
                 function.parameters[table.parameter].name, "' may list ",
                 most);
  int64_t &capacity = getArrays(table)[kIndices].size;
  capacity = std::min(capacity, tiles);
}

int64_t Profile::readSelectedPages(int64_t table, Stream stream) const {
  checkRange(table, 0, function.numTables - 1, "the table's index");
  std::lock_guard<std::mutex> lock(turn);
  if (!function.tables[table].isSelection() || !hasRun)
    refuse("table ", table, " of '", function.name,
           "' is not a selection that the latest execution made");
  abi::Buffer indptr = buffers[tableBuffers[table] + kIndptr];
  int32_t pages = 0;
  getContext().getDevice().read(
      &pages, static_cast<int32_t *>(indptr.data) + indptr.size - 1,
      sizeof(pages), stream);
  getContext().getDevice().synchronize(stream);
  return pages;
}

/// Whether every head's page of a slot is below `pages`. Dividing keeps this
/// from overflowing.
static bool isSlotInside(int64_t slot, const abi::Table &table, int64_t pages) {
  return slot < 0 || slot / table.pageSize < pages / table.kvHeads;
}

void Profile::checkPool(int64_t index, const abi::Table &table) const {
  const abi::Parameter &pool = function.parameters[index];
  const char *tableName = function.parameters[table.parameter].name;
  const Binding &source = bindings[table.parameter];
  int64_t pages = checkedMul(buffers[bindings[index].buffer].size,
                             std::max<int64_t>(pool.heads, 1), pool.name);
  if (isOverSlots(table) && !isSlotInside(source.largestSlot, table, pages))
    refuseData("slot ", source.largestSlot, " of '", tableName,
               "' is outside the pool '", pool.name, "', which has ",
               pages / table.kvHeads, " pages of ", table.pageSize,
               " tokens for each of ", table.kvHeads, " KV heads");
  if (source.summary && source.summary->largestPage >= pages)
    refuseData("page id ", source.summary->largestPage, " of '", tableName,
               "' is outside the pool '", pool.name, "', which has ", pages,
               " pages");
}

void Profile::checkTiles(int64_t index, const abi::Table &table) {
  const abi::Parameter &parameter = function.parameters[index];
  const char *tableName = function.parameters[table.parameter].name;
  bool isTable = parameter.kind == abi::Kind::Table;
  const char *unit = isTable ? " indices" : " tiles";
  int64_t tiles =
      buffers[bindings[index].buffer + (isTable ? kIndices : 0)].size;
  if (takesStrides(parameter))
    tiles *= parameter.heads;

  if (parameter.kind != abi::Kind::Batched && table.isSelection())
    return checkSelected(parameter, tiles, table);
  if (parameter.kind == abi::Kind::Batched || isOverSlots(table)) {
    if (tiles < getRows(table))
      refuse("'", parameter.name, "' has ", tiles, unit, ", but '", tableName,
             "' has ", getRows(table), " rows");
    return;
  }
  const Binding &source = bindings[table.parameter];
  if (source.summary && tiles < source.summary->pages)
    refuseData("'", parameter.name, "' has ", tiles, unit, ", but '", tableName,
               "' lists ", source.summary->pages, " pages");
  // Kernels flag any position past the size of indices.
  int64_t &capacity = buffers[source.buffer + kIndices].size;
  capacity = std::min(capacity, tiles);
}

void Profile::checkEntries(int64_t index, const abi::Table &table) const {
  const abi::Parameter &parameter = function.parameters[index];
  const char *tableName = function.parameters[table.parameter].name;
  int64_t entries = symbols.evaluate(parameter.shape[0]);
  bool isPerSlot = isOverSlots(table) && !table.isSelection();
  if (!isPerSlot && entries < getRows(table))
    refuse("axis 0 of '", parameter.name, "' has size ", entries, ", but '",
           tableName, "' has ", getRows(table), " rows");
  int64_t slots = buffers[bindings[table.parameter].buffer].size;
  if (isPerSlot && entries != slots)
    refuse("axis 0 of '", parameter.name, "' has size ", entries, ", but '",
           tableName, "' has ", slots, " slots");
}

void Profile::checkResultTable(int64_t index, const abi::Table &table) {
  const char *name = function.parameters[index].name;
  const char *tableName = function.parameters[table.parameter].name;
  abi::Buffer *arrays = &buffers[bindings[index].buffer];
  int64_t rows = getRows(table);
  if (arrays[kIndptr].size <= rows)
    refuse("'", name, "' has ", arrays[kIndptr].size - 1, " rows, but '",
           tableName, "' has ", rows);
  if (arrays[kLastPageLen].size < rows)
    refuse("result '", name, "' needs a last_page_len array");
  arrays[kIndptr].size = rows + 1;
  arrays[kLastPageLen].size = rows;

  int64_t slot = bindings[table.parameter].largestSlot;
  if (isOverSlots(table) && !isSlotInside(slot, table, int64_t{INT32_MAX} + 1))
    refuseData("slot ", slot, " of '", tableName, "' gives a page id in '",
               name, "' that does not fit in 32 bits");
}

//===----------------------------------------------------------------------===//
// Dense operands against each other
//===----------------------------------------------------------------------===//

void Profile::checkDense(Operands operands) const {
  auto isDense = [&](int64_t i) {
    return function.parameters[i].kind == abi::Kind::Dense;
  };
  for (int64_t i = 0; i < function.numParameters; ++i)
    if (isDense(i))
      symbols.check(function.parameters[i], operands.getTensor(i)->shape);
  for (const abi::Condition &condition : module->getConditions(functionIndex))
    symbols.check(condition);
  symbols.checkCapacities(capacities);
  for (int64_t i = 0; i < function.numScratch; ++i) {
    const abi::Scratch &scratch = function.scratch[i];
    symbols.checkSigns(scratch.shape, scratch.rank, "workspace");
    // A difference of sizes need not be largest at the capacities.
    int64_t need =
        symbols.countElements(scratch.shape, scratch.rank, "workspace");
    int64_t room =
        capacities.countElements(scratch.shape, scratch.rank, "workspace");
    if (need > room)
      refuse("a temporary of '", function.name, "' needs ", need,
             " elements, but has ", room, " at the profiled capacities");
  }

  // Kernels read and write in any order, so an output shares no memory.
  auto getRange = [&](int64_t i) {
    const abi::Parameter &parameter = function.parameters[i];
    auto begin = reinterpret_cast<uintptr_t>(buffers[bindings[i].buffer].data);
    return std::pair(begin, begin + symbols.countElements(parameter) *
                                        getTileBytes(parameter));
  };
  for (int64_t i = 0; i < function.numParameters; ++i) {
    const abi::Parameter &parameter = function.parameters[i];
    if (isDense(i) && bindings[i].toCopy &&
        symbols.countElements(parameter) > bindings[i].copyTiles)
      refuse("'", parameter.name, "' has ", symbols.countElements(parameter),
             " elements, but the profiled capacity is ", bindings[i].copyTiles);
    if (!isDense(i) || function.parameters[i].access == abi::Access::Read)
      continue;
    auto [begin, end] = getRange(i);
    for (int64_t j = 0; j < function.numParameters; ++j) {
      if (j == i || !isDense(j))
        continue;
      auto [otherBegin, otherEnd] = getRange(j);
      if (std::max(begin, otherBegin) < std::min(end, otherEnd))
        refuse("'", function.parameters[i].name,
               "' is written, so it must not overlap '",
               function.parameters[j].name, "'");
    }
  }
}

//===----------------------------------------------------------------------===//
// Launching
//===----------------------------------------------------------------------===//

bool Profile::enqueueCopies(Stream stream) {
  bool copied = false;
  for (const Binding &binding : bindings) {
    if (!binding.toCopy)
      continue;
    abi::Buffer copy = buffers[binding.buffer];
    binding.toCopy->pack(static_cast<char *>(copy.data), copy.size,
                         getContext().getDevice(), stream);
    copied = true;
  }
  return copied;
}

namespace {
/// Receives the launches of compiled code, through which nothing may unwind.
struct Launcher : abi::Call {
  static void launchKernel(abi::Call *call, int64_t kernel, int64_t blocks,
                           int64_t cluster, void **arguments) noexcept {
    auto &self = static_cast<Launcher &>(*call);
    if (self.failure || blocks <= 0)
      return;
    try {
      self.kernels.launch(kernel, blocks, cluster, arguments, self.mayOverlap,
                          self.stream);
      self.mayOverlap = true;
    } catch (...) {
      self.failure = std::current_exception();
    }
  }

  static void encodeMap(abi::Call *call, const abi::TensorMapRequest *request,
                        void *map) noexcept {
    auto &self = static_cast<Launcher &>(*call);
    if (self.failure)
      return;
    abi::TensorMapRequest whole = {};
    std::memcpy(&whole, request,
                self.version == 6
                    ? offsetof(abi::TensorMapRequest, roundsToTF32)
                    : sizeof(whole));
    try {
      self.device.encodeTensorMap(whole, map);
    } catch (...) {
      self.failure = std::current_exception();
    }
  }

  Device &device;
  Kernels &kernels;
  int64_t version;
  Stream stream;
  bool mayOverlap;
  std::exception_ptr failure;
};
} // namespace

void Profile::execute(Operands operands, Stream stream) {
  std::lock_guard<std::mutex> lock(turn);
  hasRun = false;
  getContext().check();
  checkOperands(operands);
  symbols.clear();
  for (int64_t i = 0; i < function.numParameters; ++i) {
    if (const PageTable *table = operands.getTable(i))
      bindTable(i, *table);
    else
      bindTensor(i, *operands.getTensor(i));
  }
  checkDense(operands);
  for (int64_t i = 0; i < function.numTables; ++i)
    if (function.tables[i].isSelection())
      bindSelection(function.tables[i]);
  for (int64_t i = 0; i < function.numUses; ++i) {
    int64_t index = function.uses[i].parameter;
    const abi::Table &table = function.tables[function.uses[i].table];
    abi::Kind kind = function.parameters[index].kind;
    if (kind == abi::Kind::Table)
      checkResultTable(index, table);
    if (kind == abi::Kind::Paged)
      checkPool(index, table);
    else if (kind == abi::Kind::Dense)
      checkEntries(index, table);
    else
      checkTiles(index, table);
  }

  // A dependent launch is defined only after another kernel, not after a copy.
  bool mayOverlap = !enqueueCopies(stream);
  Launcher launcher = {{Launcher::launchKernel, buffers.data(),
                        getContext().getDevice().getFacts().processors,
                        symbols.getValues(), Launcher::encodeMap},
                       getContext().getDevice(),
                       module->getKernels(),
                       module->getVersion(),
                       stream,
                       mayOverlap,
                       nullptr};
  function.entry(&launcher);
  if (launcher.failure)
    std::rethrow_exception(launcher.failure);
  hasRun = true;
}
