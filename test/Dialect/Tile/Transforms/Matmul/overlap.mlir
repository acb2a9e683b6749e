// RUN: vortex-opt %s --vortex-lower-to-gpu=target=sm_90a --split-input-file | FileCheck %s
// RUN: vortex-opt %s --vortex-lower-to-ptx=target=sm_90a --split-input-file | FileCheck %s --check-prefix=PTX

// With one row of tiles, B is read once. Its start is fetched before the wait for the kernel before.
// CHECK-LABEL: func @few_rows
// CHECK: nvgpu.tma.create.descriptor {{.+}} box[%c5, %c64]
// CHECK: nvvm.cp.async.bulk.tensor.prefetch
// CHECK: nvvm.griddepcontrol wait
// CHECK-COUNT-2: nvgpu.tma.async.load {{[^{]+$}}
// CHECK-COUNT-2: nvgpu.tma.async.load {{.+}} {tile.evict_first}
// PTX: createpolicy.fractional.L2::evict_first{{.+}}cp.async.bulk.tensor{{.+}}L2::cache_hint
func.func @few_rows(%a: tensor<5x512xbf16>, %b: tensor<256x512xbf16>) -> tensor<5x256xbf16> {
  %c = vortex.matmul %a, %b {transpose_b, config = #vortex.matmul_config<block = [64, 32, 128], k_partitions = 1>}
      : tensor<5x512xbf16>, tensor<256x512xbf16> -> tensor<5x256xbf16>
  return %c : tensor<5x256xbf16>
}

// -----

// The last tile of each input has a box of its own: the 8 rows that are left, and what the host finds to be left of a
// dynamic number. A step chooses between the maps without a branch.
// CHECK-LABEL: func @edges
// CHECK: nvgpu.tma.create.descriptor {{.+}} box[%c8, %c64]
// CHECK: nvgpu.tma.create.descriptor {{.+}} box[%c64, %c64]
// CHECK: %[[REST:.+]] = arith.remui %{{.+}}, %c80
// CHECK: %[[LINES:.+]] = arith.addi %[[REST]], %c1
// CHECK: nvgpu.tma.create.descriptor {{.+}} box[%[[LINES]], %c64]
// CHECK: nvgpu.tma.create.descriptor {{.+}} box[%c80, %c64]
// CHECK-NOT: nvvm.cp.async.bulk.tensor.prefetch
// CHECK: nvgpu.mbarrier.arrive.expect_tx
// CHECK-NOT: scf.
// CHECK: %[[A:.+]] = arith.select {{.+}} memref<64x64xbf16,
// CHECK-NOT: scf.
// CHECK: nvgpu.tma.async.load %[[A]]
// CHECK-NOT: scf.
// CHECK: %[[B:.+]] = arith.select {{.+}} memref<80x64xbf16,
// CHECK-NOT: scf.
// CHECK: nvgpu.tma.async.load %[[B]]
// CHECK-NOT: nvgpu.tma.async.store
// CHECK: vector.maskedstore {{.+}} vector<1xbf16>
func.func @edges(%a: tensor<200x512xbf16>, %b: tensor<?x512xbf16>) -> tensor<200x?xbf16> {
  %c = vortex.matmul %a, %b {transpose_b, config = #vortex.matmul_config<block = [64, 80, 64]>}
      : tensor<200x512xbf16>, tensor<?x512xbf16> -> tensor<200x?xbf16>
  return %c : tensor<200x?xbf16>
}

// -----

// The bias is loaded before the products. One warpgroup pauses until the other has issued its last.
// CHECK-LABEL: func @head_start
// CHECK: nvvm.setmaxregister {{ *}}increase
// CHECK: vector.{{(masked)?}}load {{.+}} memref<512xf32>
// CHECK: scf.for
// CHECK: nvvm.barrier id = %c1_i32 number_of_threads = %c256_i32
// CHECK: nvvm.wgmma.mma_async
// CHECK: nvvm.barrier.arrive id = %c1_i32 number_of_threads = %c256_i32
// CHECK-NOT: memref<512xf32>
// CHECK: nvgpu.tma.async.store
func.func @head_start(%a: tensor<512x512xbf16>, %bias: tensor<512xf32>) -> tensor<512x512xbf16> {
  %c = vortex.matmul %a, %a start(%bias : tensor<512xf32>)
      {transpose_b, config = #vortex.matmul_config<block = [128, 128, 64], stages = 4, k_partitions = 1>}
      : tensor<512x512xbf16>, tensor<512x512xbf16> -> tensor<512x512xbf16>
  return %c : tensor<512x512xbf16>
}
