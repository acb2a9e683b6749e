//===- Requests.cpp - The arguments of a plan -----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Requests.h"

#include <algorithm>
#include <cstring>
#include <limits>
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
  readPages();
  findSharedPage();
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

/// NumPy's arrays need not be aligned.
template <typename T>
static T load(const void *data, int64_t offset) {
  T entry = 0;
  std::memcpy(&entry,
              static_cast<const char *>(data) + offset * int64_t{sizeof(T)},
              sizeof(T));
  return entry;
}

int64_t Requests::getEntry(Argument argument, int64_t index) const {
  const Array &array = *arrays[argument];
  int64_t offset = index * array.strides[0];
  return array.type == VORTEX_TYPE_I32 ? load<int32_t>(array.data, offset)
                                       : load<int64_t>(array.data, offset);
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

template <typename T>
void Requests::copyPages(const Array &table) {
  int64_t stride = table.strides[table.rank - 1];
  T least = std::numeric_limits<T>::max(), largest = 0;
  int32_t *next = ids.data();
  for (Request request : requests)
    for (int64_t i = 0; i < request.pages; ++i) {
      T page = load<T>(table.data, request.offset + i * stride);
      least = std::min(least, page);
      largest = std::max(largest, page);
      *next++ = static_cast<int32_t>(page);
    }
  for (int64_t extreme : {least, largest})
    if (extreme < 0 || extreme >= INT32_MAX / heads)
      refuse("'", kNames[arrays[Indices] ? Indices : BlockTable],
             "' lists page id ", extreme, ", which is outside any pool");
  largestPage = largest;
}

void Requests::readPages() {
  Argument source = arrays[Indices] ? Indices : BlockTable;
  pages = 0;
  for (const Request &request : requests)
    pages += request.pages;
  if (pages > INT32_MAX / heads)
    refuse("'", kNames[source], "' must list at most ", INT32_MAX / heads,
           " pages for ", heads, " KV heads, but lists ", pages);
  if (pages == 0)
    return;
  ids.resize(pages);
  const Array &table = *arrays[source];
  table.type == VORTEX_TYPE_I32 ? copyPages<int32_t>(table)
                                : copyPages<int64_t>(table);
}

void Requests::findSharedPage() {
  // A bit for each id is quicker than sorting, unless ids lie very far apart.
  constexpr int64_t kBits = 64, kMostWordsPerPage = 256;
  int64_t words = largestPage / kBits + 1;
  if (words > pages * kMostWordsPerPage) {
    std::vector<int32_t> sorted = ids;
    std::sort(sorted.begin(), sorted.end());
    if (auto twice = std::adjacent_find(sorted.begin(), sorted.end());
        twice != sorted.end())
      sharedPage = *twice;
    return;
  }
  std::vector<uint64_t> seen(words);
  uint32_t least = UINT32_MAX;
  for (uint32_t page : ids) {
    uint64_t &word = seen[page / kBits], bit = uint64_t{1} << page % kBits;
    least = std::min(least, word & bit ? page : UINT32_MAX);
    word |= bit;
  }
  if (least != UINT32_MAX)
    sharedPage = least;
}

//===----------------------------------------------------------------------===//
// The plan
//===----------------------------------------------------------------------===//

void Requests::expand(int32_t *plan) const {
  int64_t rows = count * heads;
  int32_t *indptr = plan + (arrays[Budgets] ? rows : 0);
  int32_t *lengths = indptr + rows + 1, *indices = lengths + rows;
  int32_t *next = indices;
  const int32_t *first = ids.data();
  auto scale = static_cast<int32_t>(heads);
  *indptr++ = 0;
  for (const Request &request : requests) {
    if (arrays[Budgets])
      plan = std::fill_n(plan, heads, request.budget);
    lengths = std::fill_n(lengths, heads, request.lastPageLen);
    // Each head's row is the one before it plus one, which spares multiplying.
    for (int64_t head = 0; head < heads; ++head) {
      next = head == 0
                 ? std::transform(first, first + request.pages, next,
                                  [=](int32_t page) { return page * scale; })
                 : std::transform(next - request.pages, next, next,
                                  [](int32_t id) { return id + 1; });
      *indptr++ = static_cast<int32_t>(next - indices);
    }
    first += request.pages;
  }
}

void Requests::write(nb::handle joined) {
  int64_t entries = (count * (arrays[Budgets] ? 3 : 2) + pages) * heads + 1;
  std::optional<Array> array = Array::view(joined, "out");
  if (!isOnHost || !array || array->type != VORTEX_TYPE_I32 ||
      array->rank != 1 || array->shape[0] < entries || array->isReadOnly ||
      !array->isPacked(sizeof(int32_t)) || !array->isOn(context))
    refuse("'out' must be a writable plan on ", context.formatPlace());

  auto fill = [](void *memory, void *self) {
    static_cast<Requests *>(self)->expand(static_cast<int32_t *>(memory));
  };
  void *stream = context.isCuda() ? array->getStream().value() : nullptr;
  VortexStatus status = vortexContextUpload(context.handle.get(), array->data,
                                            entries * getTypeBytes(array->type),
                                            fill, this, stream);
  if (status == VORTEX_ERROR_INVALID_ARGUMENT)
    refuse("'", kNames[arrays[Indptr] ? Indptr : BlockTable],
           "' is on the host, so a CUDA graph cannot capture it");
  check(status);
}
