//===- Requests.cpp - The arguments of a plan -----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Requests.h"
#include "PageIds.h"

#include <algorithm>
#include <exception>
#include <string_view>

using namespace vortex::python;

/// In the order of `Requests::Argument`.
static constexpr std::array<std::string_view, 6> kNames = {
    "indptr", "indices", "last_page_len", "block_table", "seq_lens", "budgets"};

Requests::Requests(const nb::dict &arguments, const Context &context,
                   int64_t heads, int64_t pageSize)
    : context(context), heads(heads), pageSize(pageSize) {
  for (auto [key, value] : arguments)
    readArray(arguments, key, value);
  checkShapes();
  if (!isOnHost)
    return;

  requests.resize(count);
  arrays[Indptr] ? readCsr() : readBlockTable();
  for (int64_t i = 0; arrays[Budgets] && i < count; ++i)
    requests[i].budget = static_cast<int32_t>(
        std::clamp<int64_t>(getEntry(Budgets, i), 0, INT32_MAX));
  countPages();
}

//===----------------------------------------------------------------------===//
// Arrays, wherever they are
//===----------------------------------------------------------------------===//

void Requests::readArray(const nb::dict &arguments, nb::handle key,
                         nb::handle value) {
  const char *name = nb::cast<const char *>(key);
  size_t argument =
      std::find(kNames.begin(), kNames.end(), name) - kNames.begin();
  std::optional<Array> &array = arrays.at(argument);
  array = Array::view(value, name);
  if (!array ||
      (array->type != VORTEX_TYPE_I32 && array->type != VORTEX_TYPE_I64)) {
    array = Array::view(getHelper("to_integers")(value, name, "int64"), name);
    arguments[key] = array.value().object;
  }

  bool isMatrix = argument == BlockTable;
  if (array->rank != (isMatrix ? 2 : 1))
    refuse("'", name, "' must be a ", isMatrix ? "matrix" : "vector",
           ", but has shape ", array->formatShape());
  if (array->device == VORTEX_DEVICE_CPU)
    return;
  if (!array->isOn(context))
    refuse("'", name, "' is on ", formatPlace(array->device, array->ordinal),
           ", but the layer is on ", context.formatPlace());
  isOnHost = false;
}

void Requests::checkShapes() {
  if (arrays[Indptr]) {
    count = arrays[Indptr]->shape[0] - 1;
    pages = arrays[Indices].value().shape[0];
  } else {
    count = arrays[BlockTable].value().shape[0];
    pages = count * arrays[BlockTable]->shape[1];
  }
  if (count < 0)
    refuse("'indptr' must have one more entry than there are requests, but is "
           "empty");
  for (Argument argument : {LastPageLen, SeqLens, Budgets})
    if (arrays[argument] && arrays[argument]->shape[0] != count)
      refuse("'", kNames[argument], "' must have an entry for each of the ",
             count, " requests, but has ", arrays[argument]->shape[0]);
}

//===----------------------------------------------------------------------===//
// Entries on the host
//===----------------------------------------------------------------------===//

int64_t Requests::getEntry(Argument argument, int64_t index) const {
  const Array &array = *arrays[argument];
  return loadInteger(array, index * array.strides[0]);
}

template <typename... Parts>
void Requests::refuseEntry(Argument argument, int64_t index,
                           const Parts &...rule) const {
  refuse("'", kNames[argument], "' must ", rule..., ", but entry ", index,
         " is ", getEntry(argument, index));
}

void Requests::readCsr() {
  for (int64_t i = 0; i <= count; ++i)
    if (int64_t entry = getEntry(Indptr, i); entry < 0 || entry > pages)
      refuseEntry(Indptr, i, "lie within the ", pages, " indices");
  for (int64_t i = 0; i < count; ++i) {
    int64_t start = getEntry(Indptr, i), stop = getEntry(Indptr, i + 1);
    if (stop < start)
      refuseEntry(Indptr, i + 1, "not fall");
    int64_t length = arrays[LastPageLen] ? getEntry(LastPageLen, i) : pageSize;
    if (stop > start && (length < 1 || length > pageSize))
      refuseEntry(LastPageLen, i, "be between 1 and the page size ", pageSize);
    requests[i].offset = start * arrays[Indices]->strides[0];
    requests[i].pages = stop - start;
    requests[i].lastPageLen =
        static_cast<int32_t>(std::clamp<int64_t>(length, -1, INT32_MAX));
  }
}

void Requests::readBlockTable() {
  const Array &table = *arrays[BlockTable];
  int64_t most = 0;
  if (__builtin_mul_overflow(table.shape[1], pageSize, &most))
    most = INT64_MAX;
  for (int64_t i = 0; i < count; ++i) {
    int64_t tokens = getEntry(SeqLens, i);
    if (tokens < 0 || tokens > most)
      refuseEntry(SeqLens, i, "be between 0 and the ", most,
                  " tokens that a row can list");
    int64_t rest = tokens % pageSize;
    requests[i].offset = i * table.strides[0];
    requests[i].pages = tokens / pageSize + (rest != 0);
    requests[i].lastPageLen = static_cast<int32_t>(rest != 0 ? rest : pageSize);
  }
}

Requests::Argument Requests::getPageSource() const {
  return arrays[Indices] ? Indices : BlockTable;
}

void Requests::countPages() {
  pages = 0;
  for (const Request &request : requests)
    pages += request.pages;
  if (pages > INT32_MAX / heads)
    refuse("'", kNames[getPageSource()], "' must list at most ",
           INT32_MAX / heads, " pages for ", heads, " KV heads, but lists ",
           pages);
}

//===----------------------------------------------------------------------===//
// Page ids
//===----------------------------------------------------------------------===//

/// `checkPages` must follow.
void Requests::copyPages(int32_t *to) {
  const Array &table = *arrays[getPageSource()];
  for (const Request &request : requests) {
    if (request.pages == 0)
      continue;
    largestPage = std::max<int64_t>(
        largestPage, copyIds(table, request.offset, request.pages, to));
    to += request.pages;
  }
}

void Requests::checkPages() const {
  if (largestPage < INT32_MAX / heads)
    return;
  const Array &table = *arrays[getPageSource()];
  int64_t stride = table.strides[table.rank - 1], least = 0, largest = 0;
  for (const Request &request : requests)
    for (int64_t i = 0; i < request.pages; ++i) {
      int64_t page = loadInteger(table, request.offset + i * stride);
      least = std::min(least, page);
      largest = std::max(largest, page);
    }
  refuse("'", kNames[getPageSource()], "' lists page id ",
         least < 0 ? least : largest, ", which is outside any pool");
}

void Requests::readPages() {
  if (ids.empty()) {
    ids.resize(pages);
    copyPages(ids.data());
  }
  checkPages();
}

std::optional<int32_t> Requests::findSharedPage() {
  if (!isOnHost)
    return std::nullopt;
  readPages();
  return findDuplicate(ids, largestPage);
}

//===----------------------------------------------------------------------===//
// The plan
//===----------------------------------------------------------------------===//

int64_t Requests::countRowEntries() const {
  return count * heads * (arrays[Budgets] ? 3 : 2) + 1;
}

/// Writes all of the plan but its indices.
void Requests::writeRows(int32_t *plan) const {
  int64_t rows = count * heads, position = 0;
  int32_t *indptr = plan + (arrays[Budgets] ? rows : 0);
  int32_t *lengths = indptr + rows + 1;
  *indptr++ = 0;
  for (const Request &request : requests) {
    if (arrays[Budgets])
      plan = std::fill_n(plan, heads, request.budget);
    lengths = std::fill_n(lengths, heads, request.lastPageLen);
    for (int64_t head = 0; head < heads; ++head)
      *indptr++ = static_cast<int32_t>(position += request.pages);
  }
}

void Requests::expand(int32_t *plan) const {
  writeRows(plan);
  int32_t *indices = plan + countRowEntries();
  int64_t before = 0;
  for (const Request &request : requests) {
    repeatIds(ids.data() + before, request.pages, static_cast<int32_t>(heads),
              indices + before * heads);
    before += request.pages;
  }
}

/// Calls `send` with a callback of the runtime's that calls `fill`, and with
/// its argument. What `fill` throws is kept until the runtime has returned.
template <typename Send, typename Fill>
void Requests::sendFromHost(Send send, Fill fill) const {
  std::exception_ptr failure;
  auto guarded = [&](void *memory) {
    try {
      fill(memory);
    } catch (...) {
      failure = std::current_exception();
    }
  };
  auto call = [](void *memory, void *callback) {
    (*static_cast<decltype(guarded) *>(callback))(memory);
  };
  VortexStatus status = send(call, &guarded);
  if (failure)
    std::rethrow_exception(failure);
  if (status == VORTEX_ERROR_INVALID_ARGUMENT)
    refuse("'", kNames[arrays[Indptr] ? Indptr : BlockTable],
           "' is on the host, so a CUDA graph cannot capture it");
  check(status);
}

void Requests::upload(Expander::Span<int32_t> plan, void *stream) {
  readPages();
  auto send = [&](auto callback, void *argument) {
    return vortexContextUpload(context.handle.get(), plan.data,
                               plan.size * int64_t{sizeof(int32_t)}, callback,
                               argument, stream);
  };
  sendFromHost(send,
               [&](void *memory) { expand(static_cast<int32_t *>(memory)); });
}

void Requests::expandBy(Expander &expander, Expander::Span<int32_t> plan,
                        void *stream) {
  using Piece = Expander::Piece;
  // The pieces, the rows' entries and the ids each start a cache line.
  auto align = [](int64_t size, int64_t elementBytes) {
    int64_t line = 64 / elementBytes;
    return (size + line - 1) / line * line;
  };
  int64_t rowEntries = countRowEntries();
  int64_t numPieces = Expander::countPieces(rowEntries, 1);
  for (const Request &request : requests)
    numPieces += Expander::countPieces(request.pages, heads);
  int64_t room = align(numPieces, sizeof(Piece));
  int64_t firstId = align(rowEntries, sizeof(int32_t));

  auto send = [&](auto callback, void *argument) {
    int64_t bytes = room * int64_t{sizeof(Piece)} +
                    (firstId + pages) * int64_t{sizeof(int32_t)};
    return vortexContextStage(context.handle.get(), bytes, callback, argument,
                              stream);
  };
  sendFromHost(send, [&](void *memory) {
    auto *pieces = static_cast<Piece *>(memory);
    auto *entries = reinterpret_cast<int32_t *>(pieces + room);
    writeRows(entries);
    copyPages(entries + firstId);
    checkPages();

    Piece whole = {};
    whole.count = static_cast<int32_t>(rowEntries);
    whole.copies = whole.scale = 1;
    Piece *next = Expander::cut(whole, pieces);
    whole.source = static_cast<int32_t>(firstId);
    whole.destination = whole.count;
    whole.copies = whole.scale = static_cast<int32_t>(heads);
    for (const Request &request : requests) {
      whole.count = whole.pitch = static_cast<int32_t>(request.pages);
      next = Expander::cut(whole, next);
      whole.source += whole.count;
      whole.destination += whole.count * whole.copies;
    }
    expander.run(context, {pieces, numPieces}, {entries, firstId + pages}, plan,
                 stream);
  });
}

void Requests::write(nb::handle joined, Expander *expander) {
  int64_t entries = countRowEntries() + pages * heads;
  std::optional<Array> array = Array::view(joined, "out");
  if (!isOnHost || !array || array->type != VORTEX_TYPE_I32 ||
      array->rank != 1 || array->shape[0] < entries || array->isReadOnly ||
      !array->isPacked(sizeof(int32_t)) || !array->isOn(context))
    refuse("'out' must be a writable plan on ", context.formatPlace());

  Expander::Span<int32_t> plan = {static_cast<int32_t *>(array->data), entries};
  void *stream = context.isCuda() ? array->getStream().value() : nullptr;
  // Pieces hold places in 32 bits.
  if (expander && entries <= INT32_MAX / 2)
    return expandBy(*expander, plan, stream);
  upload(plan, stream);
}
