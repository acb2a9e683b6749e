//===- Source.cpp - Prepares text for MLIR's parser -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "vortex/Support/Source.h"

#include "mlir/IR/Diagnostics.h"
#include "mlir/IR/Location.h"

using namespace mlir;

StringRef mlir::vortex::dropByteOrderMark(StringRef text) {
  text.consume_front("\xEF\xBB\xBF");
  return text;
}

LogicalResult mlir::vortex::verifyNesting(llvm::MemoryBufferRef source,
                                          MLIRContext *context) {
  constexpr int kMaxDepth = 200;
  StringRef text = source.getBuffer();
  int depth = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    StringRef rest = text.drop_front(i);
    if (rest.starts_with("//")) {
      i += std::min(rest.find_first_of("\r\n"), rest.size());
    } else if (rest.starts_with("->") || rest.starts_with("<=")) {
      ++i;
    } else if (text[i] == '"') {
      for (++i; i < text.size() && text[i] != '"'; ++i)
        i += text[i] == '\\';
    } else if (StringRef(")]}>").contains(text[i])) {
      depth = std::max(depth - 1, 0);
    } else if (StringRef("([{<").contains(text[i]) && ++depth > kMaxDepth) {
      StringRef before = text.take_front(i);
      auto location =
          FileLineColLoc::get(context, source.getBufferIdentifier(),
                              before.count('\n') + 1, i - before.rfind('\n'));
      return emitError(location)
             << "brackets are nested more than " << kMaxDepth << " deep";
    }
  }
  return success();
}
