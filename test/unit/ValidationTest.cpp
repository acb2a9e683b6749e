//===- ValidationTest.cpp - What the runtime refuses ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Fixture.h"

using namespace vortex;
using namespace vortex::test;

//===----------------------------------------------------------------------===//
// Page tables
//===----------------------------------------------------------------------===//

TEST_F(CpuTest, RefusesBadTablesAtCreationAndAsViews) {
  prepareScore();
  std::pair<TableData, std::string> cases[] = {
      {{{-1, 0, 1}, {0}, {}}, "indptr must not be negative, but starts at -1"},
      {{{0, 3, 2}, {0, 1, 2}, {}}, "indptr falls from 3 to 2 at row 1"},
      {{{0, INT32_MAX, INT32_MIN}, {0}, {}},
       "indptr falls from 2147483647 to -2147483648 at row 1"},
      {{{0, 1, 3}, {0, 1}, {}},
       "indptr ends at 3, but indices has only 2 entries"},
      {{{0, 1, 2}, {0, -4}, {}},
       "page id -4 is outside the pool: ids must not be negative"},
      {{{0, 1, 2}, {0, 1}, {4, 0}},
       "last_page_len must be between 1 and the page size 4, but is 0 at row "
       "1"},
      {{{0, 1, 2}, {0, 1}, {5, 1}},
       "last_page_len must be between 1 and the page size 4, but is 5 at row "
       "0"}};
  for (const auto &[data, message] : cases) {
    EXPECT_EQ(describe(createTable(data)), "bad data: " + message);
    EXPECT_EQ(table, nullptr);
    operands[Kv].table = makeTableView(data);
    EXPECT_EQ(describe(execute()), "bad data: page table 'kv': " + message);
  }
  EXPECT_EQ(trace.calls, 0);
}

TEST_F(CpuTest, IgnoresWhatATableDoesNotList) {
  prepareScore();
  operands[Kv].table = makeTableView({{1, 1, 3}, {99, 5, 5, -1}, {-8, 4}});
  EXPECT_OK(execute());
}

TEST_F(CpuTest, ChecksTablesAgainstTheOtherOperands) {
  prepareScore();
  auto run = [&](const TableData &data) {
    EXPECT_OK(createTable(data));
    operands[Kv].table = table;
    std::string owned = describe(execute());
    operands[Kv].table = makeTableView(data);
    EXPECT_EQ(describe(execute()), owned);
    return owned;
  };
  EXPECT_EQ(run({{0, 1, 2}, {5, 6}, {}}),
            "bad data: page id 6 of 'kv' is outside the pool 'pool', which has "
            "6 pages");
  EXPECT_EQ(run({{0, 1, 9}, std::vector<int32_t>(9), {}}),
            "bad data: page table 'kv' lists 9 pages, but the profiled "
            "capacity is 8");
  EXPECT_EQ(
      run({{0, 0, 0, 0, 0, 0}, {}, {}}),
      "bad data: page table 'kv' has 5 rows, but the profiled capacity is 4");
  EXPECT_EQ(run({{0, 0, 0, 0}, {}, {}}),
            "invalid: 'q' has 2 tiles, but 'kv' has 3 rows");
  operands[Scores].tensor = makeTensor({1, 1, 3});
  EXPECT_EQ(run({{0, 1, 2}, {0, 0}, {}}),
            "bad data: 'scores' has 1 tiles, but 'kv' lists 2 pages");

  ASSERT_OK(createTable({{0}, {}, {}}, 0, 16));
  operands[Kv].table = table;
  EXPECT_EQ(
      describe(execute()),
      "invalid: page table 'kv' must have page size 4, but was made for 16");
  EXPECT_EQ(trace.calls, 0);
}

TEST_F(CpuTest, SeesChangesToAView) {
  prepareScore();
  operands[Kv].table = makeTableView({{0, 1, 2}, {0, 1}, {}});
  ASSERT_OK(execute());
  static_cast<int32_t *>(trace.buffers[1].data)[1] = 6;
  EXPECT_EQ(execute(), VORTEX_ERROR_BAD_DATA);
}

TEST_F(CpuTest, DeferredChecksReachTheKernels) {
  prepareScore(VORTEX_PROFILE_DEFER_CHECKS);
  operands[Kv].table = makeTableView({{0, 9, 2}, {77}, {0, 0}});
  EXPECT_OK(execute());
  prepareReset({INT64_MAX}, VORTEX_PROFILE_DEFER_CHECKS);
  EXPECT_OK(execute());
  EXPECT_EQ(trace.calls, 2);
}

TEST_F(CpuTest, RefusesMalformedViews) {
  VortexTensor *three = makeTensor({3}, VORTEX_TYPE_I32);
  auto view = [&](VortexTensor *indptr, VortexTensor *lastPageLen = nullptr) {
    return describe(
        vortexPageTableCreateView(context, indptr, three, lastPageLen, &table));
  };
  EXPECT_EQ(view(makeTensor({3}, VORTEX_TYPE_I64)),
            "invalid: 'indptr' must have element type i32, but has i64");
  EXPECT_EQ(view(makeTensor({0}, VORTEX_TYPE_I32)),
            "invalid: 'indptr' must have one more entry than there are rows, "
            "but is empty");
  EXPECT_EQ(view(makeView(three, 0, {2}, {2})),
            "invalid: 'indptr' must have strides [1], but has [2]");
  EXPECT_EQ(view(three, three), "invalid: 'last_page_len' must have an entry "
                                "for each of the 2 rows, but has 3");
  three->device = VORTEX_DEVICE_CUDA;
  EXPECT_EQ(view(three),
            "invalid: 'indptr' is on cuda:0, but the context is on cpu");
}

//===----------------------------------------------------------------------===//
// Slots, strided pools and result tables
//===----------------------------------------------------------------------===//

TEST_F(CpuTest, RefusesSlotsOutsideThePool) {
  prepareReset({19, -1, INT64_MIN});
  EXPECT_OK(execute());
  for (int64_t slot : {int64_t{20}, (int64_t{1} << 33) + 3, INT64_MAX}) {
    prepareReset({0, slot});
    EXPECT_EQ(describe(execute()),
              "bad data: slot " + std::to_string(slot) +
                  " of 'loc' is outside the pool 'state', which has 5 pages "
                  "of 4 tokens for each of 2 KV heads");
  }
  prepareReset({0, 1, 2, 3, 4});
  EXPECT_EQ(describe(execute()),
            "bad data: 'loc' has 5 tokens, but the profiled capacity is 4");
  EXPECT_EQ(trace.calls, 1);
}

TEST_F(CpuTest, CountsTheGroupsOfAStridedPool) {
  prepareReset({});
  const VortexTensor *storage = operands[State].tensor;
  auto getGroups = [&](const std::vector<int64_t> &shape,
                       const std::vector<int64_t> &strides = {}) {
    operands[State].tensor = makeView(storage, 0, shape, strides);
    EXPECT_OK(execute());
    return trace.buffers[1].size;
  };
  EXPECT_EQ(getGroups({120}), 5);
  EXPECT_EQ(getGroups({119}), 4);
  EXPECT_EQ(getGroups({23}), 0);
  EXPECT_EQ(getGroups({3, 2, 4, 3}, {24, 3, 6, 1}), 3);

  // As [head, page, token, dim] with 3 pages, more storage adds no page.
  int64_t *strides = image.resetParameters[State].strides;
  std::tie(strides[0], strides[1], strides[2]) = std::tuple(12, 36, 3);
  EXPECT_EQ(getGroups({71}), 2);
  EXPECT_EQ(getGroups({72}), 3);
  EXPECT_EQ(getGroups({120}), 3);
}

TEST_F(CpuTest, NeverCopiesAPoolOrAResult) {
  prepareReset({}, VORTEX_PROFILE_STRIDED_INPUTS);
  operands[State].tensor = makeTensor({5, 2, 4, 3});
  EXPECT_EQ(describe(execute()),
            "invalid: 'state' must have strides [24, 3, 6, 1], but has [24, "
            "12, 3, 1]; a pool is never copied");
  operands[State].tensor = makeTensor({10, 4, 3});
  EXPECT_EQ(describe(execute()),
            "invalid: 'state' must have shape [?, 2, 4, 3], or [?] as raw "
            "storage, but has [10, 4, 3]");

  prepareScore(VORTEX_PROFILE_STRIDED_INPUTS);
  operands[Out].tensor =
      makeView(operands[Out].tensor, 0, {2, 2, 32}, {128, 32, 1});
  EXPECT_EQ(describe(execute()),
            "invalid: 'out' must have strides [64, 32, 1], but has [128, 32, "
            "1]; a result is written in place");
  operands[Pool].tensor = makeView(operands[Pool].tensor, 1, {5, 2, 4}, {});
  EXPECT_EQ(
      describe(execute()).find(
          "invalid: 'pool' must be aligned to 16 bytes, but is at address 0x"),
      0u);
}

TEST_F(CpuTest, ChecksAResultTable) {
  prepareReset({3, 7});
  ASSERT_OK(execute());
  EXPECT_EQ(trace.buffers[2].size, 5);
  EXPECT_EQ(trace.buffers[4].size, 4);

  auto run = [&](size_t indptr, size_t indices, size_t lastPageLen) {
    using Array = std::vector<int32_t>;
    operands[Done].table =
        makeTableView({Array(indptr), Array(indices), Array(lastPageLen)});
    return describe(execute());
  };
  EXPECT_EQ(run(4, 4, 3), "invalid: 'done' has 3 rows, but 'loc' has 4");
  EXPECT_EQ(run(5, 3, 4),
            "invalid: 'done' has 3 indices, but 'loc' has 4 rows");
  EXPECT_EQ(run(5, 4, 0), "invalid: result 'done' needs a last_page_len array");
  ASSERT_OK(createTable({{0, 0, 0, 0, 0}, {}, {1, 1, 1, 1}}, 4));
  operands[Done].table = table;
  EXPECT_EQ(describe(execute()),
            "invalid: result 'done' must be a view of the caller's arrays");

  // Without a pool, only the width of a page id limits a slot.
  ++image.functions[1].uses;
  --image.functions[1].numUses;
  prepareReset({(int64_t{1} << 32) - 1});
  EXPECT_OK(execute());
  prepareReset({(int64_t{1} << 33) + 3});
  EXPECT_EQ(describe(execute()),
            "bad data: slot 8589934595 of 'loc' gives a page id in 'done' that "
            "does not fit in 32 bits");
}

//===----------------------------------------------------------------------===//
// Tensors and calls
//===----------------------------------------------------------------------===//

TEST_F(CpuTest, RefusesMisshapenTensorsByName) {
  prepareScore();
  const VortexTensor *q = operands[Q].tensor;
  auto run = [&](const VortexTensor *tensor) {
    operands[Q].tensor = tensor;
    return describe(execute());
  };
  EXPECT_EQ(run(makeTensor({2, 2, 32}, VORTEX_TYPE_BF16)),
            "invalid: 'q' must have element type f32, but has bf16");
  EXPECT_EQ(run(makeTensor({2, 2, 32}, 99)),
            "invalid: 'q' must have element type f32, but has unknown type 99");
  EXPECT_EQ(run(makeTensor({2, 64})),
            "invalid: 'q' must have shape [?, 2, 32], but has [2, 64]");
  EXPECT_EQ(run(makeTensor({})),
            "invalid: 'q' must have shape [?, 2, 32], but has []");
  EXPECT_EQ(run(makeView(q, 0, {-1, 2, 32}, {})),
            "invalid: 'q' must have shape [?, 2, 32], but has [-1, 2, 32]");
  EXPECT_EQ(run(makeView(q, 0, {int64_t{1} << 56, 2, 32}, {})),
            "invalid: the size of 'q' overflows: 4611686018427387904 * 4");
  EXPECT_EQ(run(makeView(q, 0, {2, 2, 32}, {INT64_MIN, 32, 1})),
            "invalid: the size of 'q' overflows: -9223372036854775808 * -1");
  EXPECT_EQ(run(makeView(q, 0, {2, 2, 32}, {192, 32, 1})),
            "invalid: 'q' must have strides [64, 32, 1], but has [192, 32, 1]; "
            "profile with VORTEX_PROFILE_STRIDED_INPUTS to have it copied");
  VortexTensor null = *q;
  null.data = nullptr;
  EXPECT_EQ(run(&null),
            "invalid: 'q' has shape [2, 2, 32], but its data is null");
  EXPECT_EQ(run(nullptr),
            "invalid: the operand for 'q' must hold a tensor and nothing else");
  EXPECT_EQ(trace.calls, 0);

  // The strides of axes of size one do not matter.
  operands[Bias].tensor =
      makeView(operands[Bias].tensor, 0, {8, 1, 1}, {1, 7, 0});
  EXPECT_EQ(run(q), "ok");
}

TEST_F(RuntimeTest, NamesTheDeviceOfEachOperand) {
  ASSERT_OK(open(Backend::Mock, 1));
  prepareScore();
  VortexTensor q = *operands[Q].tensor, pool = *operands[Pool].tensor;
  q.device = VORTEX_DEVICE_CPU;
  pool.ordinal = 0;
  operands[Q].tensor = &q;
  operands[Pool].tensor = &pool;
  EXPECT_EQ(describe(execute()),
            "invalid: every operand of 'score' must be on cuda:1, but 'kv' is "
            "on cuda:1, 'q' is on cpu, 'pool' is on cuda:0, 'bias' is on "
            "cuda:1, 'out' is on cuda:1, 'scores' is on cuda:1");
}

TEST_F(CpuTest, RefusesBadCapacities) {
  EXPECT_EQ(describe(createProfile(0, -1, 0, 0)),
            "invalid: the capacity in rows must be between 0 and 2147483647, "
            "but is -1");
  EXPECT_EQ(describe(createProfile(0, 0, INT64_MAX, 0)),
            "invalid: the capacity in pages must be between 0 and 2147483647, "
            "but is 9223372036854775807");
  EXPECT_EQ(describe(createProfile(1, 0, 0, INT32_MAX)),
            "invalid: the capacity in tokens times the KV heads must be "
            "between 0 and 2147483647, but is 4294967294");
  EXPECT_EQ(describe(createProfile(0, 0, 0, 0, 9)),
            "invalid: unknown profile flags 8");
  EXPECT_EQ(describe(createProfile(2, 0, 0, 0)),
            "invalid: the function's index must be between 0 and 1, but is 2");
  image.scoreParameters[Scores].columns = int64_t{1} << 40;
  EXPECT_EQ(
      describe(createProfile(0, 0, INT32_MAX, 0)),
      "invalid: the size of 'scores' overflows: 2147483647 * 4398046511104");
}

TEST_F(CpuTest, RefusesNullsAndShortStructs) {
  EXPECT_EQ(describe(vortexContextCheck(nullptr)),
            "invalid: 'context' is null");
  EXPECT_EQ(describe(vortexProfileExecute(nullptr, nullptr, 0, nullptr)),
            "invalid: 'profile' is null");
  EXPECT_EQ(describe(vortexModuleLoad(context, nullptr, &module)),
            "invalid: 'image' is null");
  EXPECT_EQ(describe(vortexBufferCreate(context, 1, nullptr)),
            "invalid: 'the place for the new handle' is null");
  VortexContextInfo info = {};
  EXPECT_EQ(describe(vortexContextGetInfo(context, &info)),
            "invalid: the size field of 'info' must be at least 56, but is 0");
}

TEST(Runtime, HasTheVersionOfItsHeader) {
  EXPECT_EQ(vortexRuntimeGetApiVersion(), VORTEX_RUNTIME_API_VERSION);
}

TEST_F(CpuTest, AcceptsTheShorterStructsOfOlderHeaders) {
  ASSERT_OK(load());
  // What lies past `size` is not the runtime's to read or write.
  VortexFunctionInfo function = {};
  function.size = offsetof(VortexFunctionInfo, numSymbols);
  function.numSymbols = -7;
  ASSERT_OK(vortexModuleGetFunctionInfo(module, 0, &function));
  EXPECT_STREQ(function.name, "score");
  EXPECT_EQ(function.size, offsetof(VortexFunctionInfo, numSymbols));
  EXPECT_EQ(function.numSymbols, -7);

  VortexParameterInfo parameter = {};
  parameter.size = offsetof(VortexParameterInfo, rank);
  parameter.rank = -7;
  ASSERT_OK(vortexModuleGetParameterInfo(module, 0, Q, &parameter));
  EXPECT_EQ(parameter.columns, 32);
  EXPECT_EQ(parameter.rank, -7);

  VortexProfileOptions options = {};
  options.size = offsetof(VortexProfileOptions, numSymbols);
  options.numSymbols = -7;
  EXPECT_OK(vortexProfileCreate(module, 0, &options, &profile));
}

TEST_F(CpuTest, AcceptsLongerStructsIfTheRestIsZero) {
  prepareScore();
  struct {
    VortexOperand operand;
    int64_t laterField;
  } longer[6] = {};
  for (int i = 0; i < 6; ++i) {
    longer[i].operand = operands[i];
    longer[i].operand.size = sizeof(longer[i]);
  }
  EXPECT_OK(vortexProfileExecute(profile, &longer[0].operand, 6, nullptr));
  EXPECT_EQ(trace.buffers[7].data, operands[Scores].tensor->data);

  longer[5].laterField = 1;
  EXPECT_EQ(
      describe(vortexProfileExecute(profile, &longer[0].operand, 6, nullptr)),
      "invalid: a field of 'operands' is set that is newer than this library, "
      "which knows 24 of its 32 bytes");
}

TEST_F(CpuTest, RefusesANewerOptionThatIsSet) {
  ASSERT_OK(load());
  struct {
    VortexProfileOptions options;
    int64_t laterField;
  } longer = {};
  longer.options.size = sizeof(longer);
  longer.laterField = 1;
  EXPECT_EQ(describe(vortexProfileCreate(module, 0, &longer.options, &profile)),
            "invalid: a field of 'options' is set that is newer than this "
            "library, which knows 56 of its 64 bytes");
  longer.laterField = 0;
  EXPECT_OK(vortexProfileCreate(module, 0, &longer.options, &profile));
}

//===----------------------------------------------------------------------===//
// Modules
//===----------------------------------------------------------------------===//

TEST_F(CpuTest, DescribesFunctions) {
  ASSERT_OK(load());
  EXPECT_EQ(vortexModuleGetNumFunctions(module), 2);
  int64_t index = 0;
  EXPECT_EQ(
      describe(vortexModuleFindFunction(module, "f", &index)),
      "invalid: there is no function 'f'; the module has 'score', 'reset'");
  ASSERT_OK(vortexModuleFindFunction(module, "reset", &index));

  auto function = makeStruct<VortexFunctionInfo>();
  ASSERT_OK(vortexModuleGetFunctionInfo(module, index, &function));
  EXPECT_EQ(std::tuple(function.numArguments, function.numResults,
                       function.numTables),
            std::tuple(2, 1, 1));
  auto state = makeStruct<VortexParameterInfo>();
  ASSERT_OK(vortexModuleGetParameterInfo(module, index, State, &state));
  EXPECT_STREQ(state.name, "state");
  EXPECT_EQ(state.kind, VORTEX_PARAMETER_PAGED);
  EXPECT_EQ(state.access, VORTEX_ACCESS_READ_WRITE);
  EXPECT_EQ(
      std::tuple(state.lines, state.columns, state.heads, state.strides[2]),
      std::tuple(4, 3, 2, 6));
  ASSERT_EQ(state.numTables, 1);
  auto completed = makeStruct<VortexTableInfo>();
  ASSERT_OK(
      vortexModuleGetTableInfo(module, index, state.tables[0], &completed));
  EXPECT_EQ(
      std::tuple(completed.parameter, completed.pageSize, completed.kvHeads),
      std::tuple(0, 4, 2));
}

TEST_F(CpuTest, RefusesForeignModules) {
  image.module.target = "sm_90a";
  image.module.ptx = "";
  EXPECT_EQ(describe(load()), "invalid: the module was compiled for sm_90a, "
                              "but the context is on the CPU");
  image.module.version = 1000;
  EXPECT_EQ(describe(load()),
            "invalid: the module was compiled for version 1000 of the "
            "runtime's ABI, but this runtime has version " +
                std::to_string(vortex::abi::kVersion));
}
