//===- Fixture.h - What the runtime's tests share -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef VORTEX_TEST_UNIT_FIXTURE_H
#define VORTEX_TEST_UNIT_FIXTURE_H

#include "MockCuda.h"
#include "vortex-c/Runtime.h"
#include "vortex/Runtime/ABI.h"

#include <gtest/gtest.h>

#include <deque>
#include <memory>
#include <string>
#include <vector>

namespace vortex::test {

/// Describes a status, so that one comparison checks its code and its message.
std::string describe(VortexStatus status);

#define ASSERT_OK(CALL) ASSERT_EQ(describe(CALL), "ok")
#define EXPECT_OK(CALL) EXPECT_EQ(describe(CALL), "ok")

template <typename T>
T makeStruct() {
  T value = {};
  value.size = sizeof(T);
  return value;
}

/// The calls of `operator new` so far.
int64_t getNumAllocations();
/// Makes the call that brings that count to `number` fail.
void failAllocation(int64_t number);

/// A module written by hand, with one kernel and two functions:
///
///   score(kv: table of 4-token pages, q: batched 2x32, pool: paged 2x4,
///         bias: ragged 1x1) -> (out: batched 2x32, scores: ragged 1x3)
///     copies q to out, and has a batched and a ragged temporary.
///   reset(loc: i64 slots of 4-token pages and 2 heads,
///         state: paged 4x3 as [page, token, head, dim]) -> (done: table)
///     launches nothing.
///
/// Both record the buffers that they are given.
struct Image {
  Image();
  Image(const Image &) = delete;

  abi::Kernel kernel;
  std::vector<abi::Parameter> scoreParameters, resetParameters;
  abi::Function functions[2];
  abi::Module module;
};

enum ScoreOperand { Kv, Q, Pool, Bias, Out, Scores };
enum ResetOperand { Loc, State, Done };

/// What the functions have seen, and what they are to do.
struct Trace {
  int calls = 0;
  abi::Buffer buffers[10] = {};
  int64_t processors = 0;

  int launches = 1;
  int cluster = 1;
  /// The kernel stores this word in the status of this fault.
  abi::Fault fault = abi::Fault::PageOutsidePool;
  int64_t faultWord = 0;
};
extern Trace trace;

struct TableData {
  VortexPageTableData get() const;

  std::vector<int32_t> indptr, indices, lastPageLen;
};

enum class Backend { Cpu, Mock, Gpu };

/// Owns a context and all that a test makes from it.
class RuntimeTest : public testing::Test {
protected:
  void TearDown() override;

  /// Creates the context, and aims the image at its device.
  VortexStatus open(Backend backend, int32_t ordinal = 0);
  VortexStatus createContext(Backend backend, VortexContext **made,
                             int32_t ordinal = 0);
  VortexStatus load();
  VortexContextInfo getInfo() const;

  /// Profiles `score` for 4 rows and 8 pages, and gives it valid operands with
  /// 2 rows, 5 pages and a pool of 6.
  void prepareScore(uint64_t flags = 0);
  /// Profiles `reset` for 4 tokens, and gives it a pool of 10 pages.
  void prepareReset(const std::vector<int64_t> &slots, uint64_t flags = 0);
  VortexStatus createProfile(int64_t function, int64_t rows, int64_t pages,
                             int64_t tokens, uint64_t flags = 0);
  VortexStatus execute(void *stream = nullptr);

  /// Makes a zeroed tensor on the device.
  VortexTensor *makeTensor(const std::vector<int64_t> &shape,
                           VortexElementType type = VORTEX_TYPE_F32);
  template <typename T>
  VortexTensor *upload(const std::vector<T> &values, VortexElementType type) {
    VortexTensor *tensor = makeTensor({int64_t(values.size())}, type);
    EXPECT_OK(vortexBufferWrite(getBuffer(tensor), 0, values.data(),
                                values.size() * sizeof(T), nullptr));
    return tensor;
  }
  std::vector<float> download(const VortexTensor *tensor, size_t count);
  /// Makes a view that starts `offset` elements of 4 bytes into `base`.
  VortexTensor *makeView(const VortexTensor *base, int64_t offset,
                         const std::vector<int64_t> &shape,
                         const std::vector<int64_t> &strides);

  VortexStatus createTable(const TableData &data, int64_t capacity = 0,
                           int64_t pageSize = 4);
  VortexPageTable *makeTableView(const TableData &data);

  Image image;
  MockCuda &mock = *getMockCuda();
  VortexContext *context = nullptr;
  VortexModule *module = nullptr;
  VortexProfile *profile = nullptr;
  /// The latest table from `createTable`.
  VortexPageTable *table = nullptr;
  std::vector<VortexOperand> operands;

private:
  struct Storage {
    VortexTensor tensor;
    std::vector<int64_t> shape, strides;
    VortexBuffer *buffer;
  };
  VortexBuffer *getBuffer(const VortexTensor *tensor) const;

  std::deque<Storage> storage;
  std::vector<VortexPageTable *> tables;
};

class CpuTest : public RuntimeTest {
protected:
  void SetUp() override { ASSERT_OK(open(Backend::Cpu)); }
};

/// Runs on the CPU, on the mock driver, and on a GPU if there is one.
class DeviceTest : public RuntimeTest,
                   public testing::WithParamInterface<Backend> {
protected:
  void SetUp() override;
};

} // namespace vortex::test

#endif // VORTEX_TEST_UNIT_FIXTURE_H
