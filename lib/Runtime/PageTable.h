//===- PageTable.h - Page tables and their validation ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef VORTEX_LIB_RUNTIME_PAGETABLE_H
#define VORTEX_LIB_RUNTIME_PAGETABLE_H

#include "Context.h"

#include <optional>

namespace vortex {

/// What the host needs to know about a valid table to check it against the
/// tensors of a call.
struct TableSummary {
  /// `indptr[rows]`.
  int64_t pages = 0;
  /// The largest page id, or -1 if there is none.
  int64_t largestPage = -1;
};

/// Three arrays on a device, which are either owned and validated, or the
/// caller's.
class PageTable {
public:
  PageTable(const std::shared_ptr<Context> &context,
            const VortexPageTableData &data, int64_t pageSize,
            int64_t capacity);
  PageTable(const Context &context, const VortexTensor &indptr,
            const VortexTensor &indices, const VortexTensor *lastPageLen);

  void update(const VortexPageTableData &data, Stream stream);

  bool isView() const { return !storage; }
  Place getPlace() const { return place; }
  int64_t getRows() const { return indptr.size - 1; }
  abi::Buffer getIndptr() const { return indptr; }
  abi::Buffer getIndices() const { return indices; }
  /// Empty if every page is full.
  abi::Buffer getLastPageLen() const { return lastPageLen; }

  /// Refuses a table that was made for another page size than `parameter`'s.
  void checkPageSize(const abi::Parameter &parameter) const;

  /// Validates the table as the argument `parameter`. Returns nothing if the
  /// host cannot see the contents.
  std::optional<TableSummary> summarize(const abi::Parameter &parameter) const;

private:
  void upload(const VortexPageTableData &data, Stream stream);

  Place place;
  abi::Buffer indptr = {}, indices = {}, lastPageLen = {};

  // These are for an owned table.
  std::unique_ptr<Buffer> storage;
  int64_t pageSize = 0;
  std::optional<TableSummary> summary;
};

} // namespace vortex

#endif // VORTEX_LIB_RUNTIME_PAGETABLE_H
