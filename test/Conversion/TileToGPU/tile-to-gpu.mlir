// RUN: vortex-opt %s --convert-tile-to-gpu --canonicalize --split-input-file --verify-diagnostics | FileCheck %s

// CHECK-LABEL: @launch
// CHECK-SAME: (%[[BAD:.+]]: i1, %{{.+}}: index, %[[STATUS:.+]]: memref<5xi64> {tile.status}, %[[PROCESSORS:.+]]: index
// CHECK: %[[FULL:.+]] = arith.muli %[[PROCESSORS]], %c2
// CHECK: %[[NEEDED:.+]] = arith.minsi %[[FULL]], %
// CHECK: %[[BLOCKS:.+]] = arith.maxsi %[[NEEDED]], %c1
// CHECK: gpu.launch blocks({{.+}}) in (%{{[^ ]+}} = %[[BLOCKS]], {{.+}}) threads({{.+}}) in (%{{[^ ]+}} = %c128,
// CHECK-NOT: dynamic_shared_memory
// CHECK: nvvm.bar.warp.sync
// CHECK: scf.if %[[BAD]] {
// CHECK: memref.store %{{.+}}, %[[STATUS]][%c3]
func.func @launch(%bad: i1, %useful: index,
    %status: memref<5xi64> {tile.status}, %processors: index {tile.processors}) {
  tile.kernel max_workers %useful attributes {target = "sm_80", schedule = #vortex.schedule<
      tile = [1], lanes = 8, mma = false, stages = 0, warps = 4, blocks = 2>} {
  ^bb0(%worker: index, %workers: index):
    tile.sync
    tile.report past_capacity(%worker) if %bad
  }
  return
}

// -----

// Each warp has its own rings. The larger come first, which keeps them aligned.
// CHECK-LABEL: @rings
// CHECK: dynamic_shared_memory_size %c800_i32
// CHECK: %[[WARP:.+]] = arith.divui %{{.+}}, %c32
// CHECK: %[[LARGE:.+]] = arith.muli %[[WARP]], %c256
// CHECK: memref.view %{{.+}}[%[[LARGE]]][] {{.+}} to memref<2x32xf32,
// CHECK: %[[OWN:.+]] = arith.muli %[[WARP]], %c8
// CHECK: %[[SMALL:.+]] = arith.addi %[[OWN]], %c768
// CHECK: memref.view %{{.+}}[%[[SMALL]]][] {{.+}} to memref<2x1xf32,
func.func @rings(%x: f32, %status: memref<5xi64> {tile.status}, %processors: index {tile.processors}) {
  tile.kernel attributes {target = "sm_80", schedule = #vortex.schedule<
      tile = [1], lanes = 8, mma = false, stages = 0, warps = 3, blocks = 1>} {
  ^bb0(%worker: index, %workers: index):
    %small = tile.ring : memref<2x1xf32, #gpu.address_space<workgroup>>
    %large = tile.ring : memref<2x32xf32, #gpu.address_space<workgroup>>
    memref.store %x, %small[%worker, %worker] : memref<2x1xf32, #gpu.address_space<workgroup>>
    memref.store %x, %large[%worker, %worker] : memref<2x32xf32, #gpu.address_space<workgroup>>
  }
  return
}

// -----

// Where launches overlap, a third block must find no room beside the two.
// CHECK-LABEL: @resident
// CHECK: dynamic_shared_memory_size %c76928_i32
// CHECK: gpu.dynamic_shared_memory {tile.max_registers = 128 : i32}
func.func @resident(%x: f32, %status: memref<5xi64> {tile.status}, %processors: index {tile.processors}) {
  tile.kernel attributes {target = "sm_90a", tile.max_registers = 128 : i32, schedule = #vortex.schedule<
      tile = [1], lanes = 8, mma = false, stages = 2, warps = 8, blocks = 2>} {
  ^bb0(%worker: index, %workers: index):
    %ring = tile.ring : memref<2x32xf32, #gpu.address_space<workgroup>>
    memref.store %x, %ring[%worker, %worker] : memref<2x32xf32, #gpu.address_space<workgroup>>
  }
  return
}

// -----

// A continued kernel shares the launch of the next, and its memory.
// CHECK-LABEL: @continued
// CHECK-SAME: %[[WORKERS:[^: ]+]]: index, %[[PARTS:[^:]+]]: index,
// CHECK: %[[BLOCKS:.+]] = arith.divui %[[WORKERS]], %c2
// CHECK: gpu.launch clusters({{.+}}) in (%{{[^ ]+}} = %[[PARTS]], {{.+}}) blocks({{.+}}) in (%{{[^ ]+}} = %[[BLOCKS]], {{.+}} dynamic_shared_memory_size %c256_i32
// CHECK: memref.store {{.+}} memref<16xf32,
// CHECK-NEXT: gpu.barrier
// CHECK: memref.store {{.+}} memref<64xf32,
// CHECK-NOT: gpu.launch
#schedule = #vortex.schedule<tile = [1], lanes = 8, mma = false, stages = 0, warps = 2, blocks = 1>
func.func @continued(%most: index, %parts: index, %x: f32,
    %status: memref<5xi64> {tile.status}, %processors: index {tile.processors}) {
  tile.kernel max_workers %most row_blocks %parts continued attributes {target = "sm_90a", schedule = #schedule} {
  ^bb0(%worker: index, %workers: index):
    %small = tile.block_buffer : memref<16xf32, #gpu.address_space<workgroup>>
    memref.store %x, %small[%worker] : memref<16xf32, #gpu.address_space<workgroup>>
  }
  tile.kernel max_workers %most row_blocks %parts attributes {target = "sm_90a", schedule = #schedule} {
  ^bb0(%worker: index, %workers: index):
    %large = tile.block_buffer : memref<64xf32, #gpu.address_space<workgroup>>
    memref.store %x, %large[%worker] : memref<64xf32, #gpu.address_space<workgroup>>
  }
  return
}

// -----

func.func @other_warps(%n: index, %status: memref<5xi64> {tile.status}, %processors: index {tile.processors}) {
  // expected-error @below {{'tile.kernel' op expected the 4 warps of the kernel that continues it}}
  tile.kernel max_workers %n row_blocks %n continued attributes {target = "sm_90a", schedule = #vortex.schedule<
      tile = [1], lanes = 8, mma = false, stages = 0, warps = 2, blocks = 1>} {
  ^bb0(%worker: index, %workers: index):
  }
  tile.kernel max_workers %n row_blocks %n attributes {target = "sm_90a", schedule = #vortex.schedule<
      tile = [1], lanes = 8, mma = false, stages = 0, warps = 4, blocks = 1>} {
  ^bb0(%worker: index, %workers: index):
  }
  return
}

// -----

// CHECK-LABEL: @cpu
// CHECK: gpu.launch {{.+}} threads({{.+}}) in (%{{[^ ]+}} = %c1,
func.func @cpu(%bad: i1, %status: memref<5xi64> {tile.status}, %processors: index {tile.processors}) {
  tile.kernel attributes {target = "cpu", schedule = #vortex.schedule<
      tile = [1], lanes = 1, mma = false, stages = 0, warps = 1, blocks = 1>} {
  ^bb0(%worker: index, %workers: index):
    tile.report past_capacity(%worker) if %bad
  }
  return
}

// -----

func.func @unplanned() {
  // expected-error @below {{'tile.kernel' op expected an argument of type 'memref<5xi64>' marked 'tile.status'; run --tile-plan-memory}}
  tile.kernel attributes {target = "sm_80", schedule = #vortex.schedule<
      tile = [1], lanes = 8, mma = false, stages = 0, warps = 1, blocks = 1>} {
  ^bb0(%worker: index, %workers: index):
  }
  return
}

// -----

func.func @wrong_type(%status: memref<5xi64> {tile.status}, %processors: f32 {tile.processors}) {
  // expected-error @below {{'tile.kernel' op expected an argument of type 'index' marked 'tile.processors'; run --tile-plan-memory}}
  tile.kernel attributes {target = "sm_80", schedule = #vortex.schedule<
      tile = [1], lanes = 8, mma = false, stages = 0, warps = 1, blocks = 1>} {
  ^bb0(%worker: index, %workers: index):
  }
  return
}

// -----

!ring = memref<2x16x128xbf16, #gpu.address_space<workgroup>>

func.func @shared_memory(%status: memref<5xi64> {tile.status}, %processors: index {tile.processors}) {
  // expected-error @below {{'tile.kernel' op needs 262144 bytes of shared memory, but sm_80 allows 166912}}
  tile.kernel attributes {target = "sm_80", schedule = #vortex.schedule<
      tile = [1], lanes = 8, mma = false, stages = 0, warps = 32, blocks = 1>} {
  ^bb0(%worker: index, %workers: index):
    %ring = tile.ring : !ring
  }
  return
}

// -----

!pool = memref<?x1x128xbf16>

func.func @undistributed(%pool: !pool, %status: memref<5xi64> {tile.status}, %processors: index {tile.processors}) {
  tile.kernel attributes {target = "sm_80", schedule = #vortex.schedule<
      tile = [1], lanes = 8, mma = false, stages = 0, warps = 1, blocks = 1>} {
  ^bb0(%worker: index, %workers: index):
    %zeros = arith.constant dense<0.0> : vector<128xbf16>
    // expected-error @below {{'tile.write' op is left from an earlier level}}
    tile.write batched %zeros, %pool[%worker] : vector<128xbf16>, !pool, index
  }
  return
}

// -----

// An access that loses its mask keeps its alignment.
// CHECK-LABEL: @full_masks
// CHECK: vector.load {{.+}} {alignment = 16 : i64}
// CHECK: vector.store {{.+}} {alignment = 8 : i64}
func.func @full_masks(%x: memref<64xf32>, %status: memref<5xi64> {tile.status}, %processors: index {tile.processors}) {
  tile.kernel attributes {target = "sm_80", schedule = #vortex.schedule<
      tile = [1], lanes = 8, mma = false, stages = 0, warps = 1, blocks = 1>} {
  ^bb0(%worker: index, %workers: index):
    %true = arith.constant true
    %zeros = arith.constant dense<0.0> : vector<4xf32>
    %all = vector.broadcast %true : i1 to vector<4xi1>
    %piece = vector.maskedload %x[%worker], %all, %zeros {alignment = 16 : i64}
        : memref<64xf32>, vector<4xi1>, vector<4xf32> into vector<4xf32>
    vector.maskedstore %x[%workers], %all, %piece {alignment = 8 : i64} : memref<64xf32>, vector<4xi1>, vector<4xf32>
  }
  return
}
