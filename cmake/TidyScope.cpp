//===- TidyScope.cpp - Keeps clang-tidy out of system headers -------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

// The first check that asks for a node's parent makes clang walk the whole
// translation unit, which for MLIR's headers takes ten times as long as all the
// checks. This plugin limits every walk to the project's own declarations.

#include "clang/AST/ASTConsumer.h"
#include "clang/AST/ASTContext.h"
#include "clang/Basic/SourceManager.h"
#include "clang/Frontend/FrontendPluginRegistry.h"

using namespace clang;

namespace {
struct ScopeLimiter : ASTConsumer {
  void HandleTranslationUnit(ASTContext &context) override {
    std::vector<Decl *> own;
    for (Decl *declaration : context.getTranslationUnitDecl()->noload_decls())
      if (!declaration->isFromASTFile() &&
          !context.getSourceManager().isInSystemHeader(
              declaration->getLocation()))
        own.push_back(declaration);
    context.setTraversalScope(own);
  }
};

struct LimitScope : PluginASTAction {
  std::unique_ptr<ASTConsumer> CreateASTConsumer(CompilerInstance &,
                                                 StringRef) override {
    return std::make_unique<ScopeLimiter>();
  }
  bool ParseArgs(const CompilerInstance &,
                 const std::vector<std::string> &) override {
    return true;
  }
  ActionType getActionType() override { return AddBeforeMainAction; }
};
} // namespace

static FrontendPluginRegistry::Add<LimitScope>
    registration("limit-scope", "Leaves system headers out of AST walks");
