//===- Requests.h - The arguments of a plan -------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef VORTEX_PYTHON_NATIVE_REQUESTS_H
#define VORTEX_PYTHON_NATIVE_REQUESTS_H

#include "Expander.h"

namespace vortex::python {

/// A table with a row for each request, in CSR form or as a block table. Its
/// shapes are checked, and so are its entries if all its arrays are on the
/// host. Page ids are checked by whatever reads them first.
class Requests {
public:
  /// `arguments` has those of `SparseAttention.plan` by name, the table's
  /// first. Each that is not an array of int32 or int64 is replaced by one.
  /// `context` must outlive this, as the package's own do.
  Requests(const nb::dict &arguments, const Context &context, int64_t heads,
           int64_t pageSize);

  /// The least page that is listed twice, if the table is on the host.
  std::optional<int32_t> findSharedPage();

  /// Starts the vector `joined` with the plan of a table that is on the host:
  /// any budgets, then indptr, last_page_len and indices, with a row for each
  /// (request, KV head). Does not wait for a GPU.
  ///
  /// With an `expander`, the host sends each id once and not for each head.
  void write(nb::handle joined, Expander *expander);

  bool isOnHost = true;
  int64_t count = 0;
  /// Those that are listed or, unless they are on the host, that may be.
  int64_t pages = 0;
  /// Known once a table on the host has been written.
  int64_t largestPage = -1;

private:
  enum Argument {
    Indptr,
    Indices,
    LastPageLen,
    BlockTable,
    SeqLens,
    Budgets,
    NumArguments
  };

  struct Request {
    /// `offset` is the elements from the table's data to its first page.
    int64_t offset, pages;
    int32_t lastPageLen, budget;
  };

  void readArray(const nb::dict &arguments, nb::handle key, nb::handle value);
  void checkShapes();
  int64_t getEntry(Argument argument, int64_t index) const;
  template <typename... Parts>
  [[noreturn]] void refuseEntry(Argument argument, int64_t index,
                                const Parts &...rule) const;
  void readCsr();
  void readBlockTable();
  Argument getPageSource() const;
  void countPages();
  void copyPages(int32_t *to);
  void checkPages() const;
  void readPages();
  int64_t countRowEntries() const;
  void writeRows(int32_t *plan) const;
  void expand(int32_t *plan) const;
  template <typename Send, typename Fill>
  void sendFromHost(Send send, Fill fill) const;
  void upload(Expander::Span<int32_t> plan, void *stream);
  void expandBy(Expander &expander, Expander::Span<int32_t> plan, void *stream);

  const Context &context;
  int64_t heads, pageSize;
  std::array<std::optional<Array>, NumArguments> arrays;
  std::vector<Request> requests;
  /// The pages of each request in turn, after `readPages`.
  std::vector<int32_t> ids;
};

} // namespace vortex::python

#endif // VORTEX_PYTHON_NATIVE_REQUESTS_H
