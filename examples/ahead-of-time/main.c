//===- main.c - Calls a function compiled ahead of time -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

// Scores three pages for two rows, on the CPU or, given "cuda", on a GPU. The
// object file must be for that device.

#include "pages.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void check(VortexStatus status) {
  if (status != VORTEX_SUCCESS) {
    fprintf(stderr, "error: %s\n", vortexGetLastError());
    exit(1);
  }
}

/// Copies `values` to a new buffer, and describes it.
static VortexTensor upload(VortexContext *context, VortexDeviceKind device,
                           const float *values, const int64_t shape[3],
                           VortexBuffer **buffer) {
  int64_t bytes = shape[0] * shape[1] * shape[2] * (int64_t)sizeof(float);
  check(vortexBufferCreate(context, bytes, buffer));
  check(vortexBufferWrite(*buffer, 0, values, bytes, NULL));
  return (VortexTensor){.size = sizeof(VortexTensor),
                        .data = vortexBufferGetData(*buffer),
                        .device = device,
                        .elementType = VORTEX_TYPE_F32,
                        .rank = 3,
                        .shape = shape};
}

int main(int argc, char **argv) {
  VortexDeviceKind device = argc > 1 && strcmp(argv[1], "cuda") == 0
                                ? VORTEX_DEVICE_CUDA
                                : VORTEX_DEVICE_CPU;
  VortexContextOptions options = {.size = sizeof(options), .device = device};
  VortexContext *context;
  check(vortexContextCreate(&options, &context));

  // Load and profile once, for the largest batch.
  vortex_pages_module module;
  check(vortex_pages_load(context, &module));
  VortexProfileOptions most = {.size = sizeof(most), .rows = 2, .pages = 3};
  vortex_pages_plan_score plan;
  check(vortex_pages_profile_score(module, &most, &plan));

  // Row 0 lists pages 2 and 0, and row 1 lists page 1.
  int32_t indptr[] = {0, 2, 3}, indices[] = {2, 0, 1};
  VortexPageTableData rows = {.size = sizeof(rows),
                              .rows = 2,
                              .indptr = indptr,
                              .numIndices = 3,
                              .indices = indices};
  VortexPageTable *kv;
  check(vortexPageTableCreate(context, &rows, /*pageSize=*/16, /*capacity=*/3,
                              &kv));

  float queries[] = {1, 0, 0, 0, 0, 0, 0, 2};
  float pool[] = {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12};
  float result[3] = {0};
  VortexBuffer *buffers[3];
  VortexTensor q =
      upload(context, device, queries, (int64_t[]){2, 1, 4}, &buffers[0]);
  VortexTensor centroids =
      upload(context, device, pool, (int64_t[]){3, 1, 4}, &buffers[1]);
  VortexTensor scores =
      upload(context, device, result, (int64_t[]){3, 1, 1}, &buffers[2]);

  // Run as often as needed.
  check(vortex_pages_run_score(plan, kv, &q, &centroids, 0.5f, &scores,
                               /*stream=*/NULL));
  check(vortexContextSynchronize(context, NULL));
  check(vortexBufferRead(buffers[2], 0, result, sizeof(result), NULL));
  printf("%g %g %g\n", result[0], result[1], result[2]); // 4.5 0.5 8

  for (int i = 0; i < 3; ++i)
    vortexBufferDestroy(buffers[i]);
  vortexPageTableDestroy(kv);
  vortexProfileDestroy(plan.handle);
  vortexModuleDestroy(module.handle);
  vortexContextDestroy(context);
  return 0;
}
