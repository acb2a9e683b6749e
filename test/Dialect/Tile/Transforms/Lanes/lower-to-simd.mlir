// RUN: vortex-opt %s --tile-lower-to-simd --cse --split-input-file --verify-diagnostics | FileCheck %s

!table = !vortex.page_table<page_size = 16>
!pool = memref<?x1x128xbf16>
!scores = memref<?x1x1xf32>
!array = memref<?xi32>

// CHECK-LABEL: @sum
// CHECK: tile.report page_outside_pool
// CHECK-COUNT-8: load {{.+}} vector<32xbf16>
// CHECK-COUNT-14: vector.fma {{.+}} : vector<16xf32>
// CHECK-NOT: {{vector.fma|vector.multi_reduction}}
// CHECK-COUNT-2: store {{.+}} vector<1xf32>
func.func @sum(%array: !array, %pool: !pool, %scores: !scores, %row: index, %from: index, %to: index) {
  %kv = tile.csr_table %array, %array, %array : !array, !array, !array -> !table
  tile.kernel attributes {target = "cpu", schedule = #vortex.schedule<
      tile = [1], lanes = 1, mma = false, stages = 0, warps = 1, blocks = 1>} {
  ^bb0(%worker: index, %workers: index):
    %ids = tile.page_ids %kv[%row, %from, %to] : !table -> vector<2xi32>
    %k = tile.read paged %pool[%ids] live %to : !pool, vector<2xi32> -> vector<2x128xbf16>
    %wide = arith.extf %k : vector<2x128xbf16> to vector<2x128xf32>
    %squares = arith.mulf %wide, %wide : vector<2x128xf32>
    %zeros = arith.constant dense<0.0> : vector<2xf32>
    %sums = vector.multi_reduction <add>, %squares, %zeros [1] : vector<2x128xf32> to vector<2xf32>
    tile.write paged %sums, %scores[%ids] live %to : vector<2xf32>, !scores, vector<2xi32>
  }
  return
}

// -----

!table = !vortex.page_table<page_size = 16>
!pool = memref<?x1x128xbf16>
!array = memref<?xi32>

// One hint for each cache line, and no fault for a bad id.
// CHECK-LABEL: @prefetch
// CHECK-NOT: tile.report
// CHECK-COUNT-8: memref.prefetch
// CHECK-NOT: memref.prefetch
func.func @prefetch(%array: !array, %pool: !pool, %row: index, %from: index, %to: index) {
  %kv = tile.csr_table %array, %array, %array : !array, !array, !array -> !table
  tile.kernel attributes {target = "cpu", schedule = #vortex.schedule<
      tile = [1], lanes = 1, mma = false, stages = 0, warps = 1, blocks = 1>} {
  ^bb0(%worker: index, %workers: index):
    %ids = tile.page_ids %kv[%row, %from, %to] : !table -> vector<2xi32>
    tile.prefetch paged %pool[%ids] live %to as vector<2x128xbf16> : !pool, vector<2xi32>
  }
  return
}

// -----

!odd = memref<?x1x5xf32>

// Nothing past the line's end is touched.
// CHECK-LABEL: @padding
// CHECK-COUNT-5: load {{.+}} vector<1xf32>
// CHECK-NOT: load
// CHECK-COUNT-5: store {{.+}} vector<1xf32>
// CHECK-NOT: store
func.func @padding(%pool: !odd, %row: index) {
  tile.kernel attributes {target = "cpu", schedule = #vortex.schedule<
      tile = [1], lanes = 1, mma = false, stages = 0, warps = 1, blocks = 1>} {
  ^bb0(%worker: index, %workers: index):
    %c0 = arith.constant 0 : index
    %line = tile.read batched %pool[%row] at [%c0] : !odd, index -> vector<8xf32>
    tile.write batched %line, %pool[%row] at [%c0] : vector<8xf32>, !odd, index
  }
  return
}

// -----

!odd = memref<?x1x5xf32>

// CHECK-LABEL: @gpu
// CHECK: tile.read
// CHECK: tile.write
func.func @gpu(%pool: !odd, %row: index) {
  tile.kernel attributes {target = "sm_80", schedule = #vortex.schedule<
      tile = [1], lanes = 8, mma = false, stages = 0, warps = 1, blocks = 1>} {
  ^bb0(%worker: index, %workers: index):
    %c0 = arith.constant 0 : index
    %line = tile.read batched %pool[%row] at [%c0] : !odd, index -> vector<8xf32>
    tile.write batched %line, %pool[%row] at [%c0] : vector<8xf32>, !odd, index
  }
  return
}

// -----

!table = !vortex.page_table<page_size = 16>
!pool = memref<?x1x128xbf16>
!array = memref<?xi32>

func.func @id_type(%array: !array, %pool: !pool, %row: index, %from: index, %to: index) {
  %kv = tile.csr_table %array, %array, %array : !array, !array, !array -> !table
  tile.kernel attributes {target = "cpu", schedule = #vortex.schedule<
      tile = [1], lanes = 1, mma = false, stages = 0, warps = 1, blocks = 1>} {
  ^bb0(%worker: index, %workers: index):
    // expected-error @below {{'tile.page_ids' op expected ids of type 'i32', but got 'i64'}}
    %ids = tile.page_ids %kv[%row, %from, %to] : !table -> vector<16xi64>
    tile.prefetch paged %pool[%ids] live %to as vector<16x128xbf16> : !pool, vector<16xi64>
  }
  return
}

// -----

!pool = memref<?x4x8xf32>

// Two numbers stand for runs of two lines each.
// CHECK-LABEL: @runs
// CHECK-COUNT-2: vector.extract %{{.+}} : i64 from vector<2xi64>
// CHECK-COUNT-4: load {{.+}} vector<8xf32>
// CHECK-NOT: load
func.func @runs(%pool: !pool, %out: memref<?x4x8xf32>, %firsts: vector<2xi64>, %live: index) {
  tile.kernel attributes {target = "cpu", schedule = #vortex.schedule<
      tile = [1], lanes = 1, mma = false, stages = 0, warps = 1, blocks = 1>} {
  ^bb0(%worker: index, %workers: index):
    %lines = tile.read paged %pool[%firsts] live %live : !pool, vector<2xi64> -> vector<4x8xf32>
    tile.write batched %lines, %out[%worker] : vector<4x8xf32>, memref<?x4x8xf32>, index
  }
  return
}

// -----

!matrix = memref<4x32xbf16>

// A sum down columns follows the matrix's lines, and widens each as it is added.
// CHECK-LABEL: @columns
// CHECK-NOT:     vector.from_elements
// CHECK:         arith.extf {{.+}} : vector<16xbf16> to vector<16xf32>
// CHECK-NEXT:    arith.mulf {{.+}} : vector<16xf32>
// CHECK-COUNT-6: vector.fma {{.+}} : vector<16xf32>
// CHECK-NOT:     {{vector.fma|vector.from_elements}}
func.func @columns(%matrix: !matrix, %weights: vector<4xf32>, %out: memref<32xf32>) {
  tile.kernel attributes {target = "cpu", schedule = #vortex.schedule<
      tile = [1], lanes = 1, mma = false, stages = 0, warps = 1, blocks = 1>} {
  ^bb0(%worker: index, %workers: index):
    %c0 = arith.constant 0 : index
    %lines = tile.load %matrix at [%c0, %c0] : !matrix -> vector<4x32xbf16>
    %columns = vector.transpose %lines, [1, 0] : vector<4x32xbf16> to vector<32x4xbf16>
    %wide = arith.extf %columns : vector<32x4xbf16> to vector<32x4xf32>
    %each = vector.broadcast %weights : vector<4xf32> to vector<32x4xf32>
    %terms = arith.mulf %each, %wide fastmath<contract> : vector<32x4xf32>
    %zeros = arith.constant dense<0.0> : vector<32xf32>
    %sums = vector.multi_reduction <add>, %terms, %zeros [1] : vector<32x4xf32> to vector<32xf32>
    tile.save %sums, %out at [%c0] : vector<32xf32>, memref<32xf32>
  }
  return
}

// -----

// A broadcast has more axes than the transpose under it.
// CHECK-LABEL: func @repeated_transpose
// CHECK-NOT: vector.multi_reduction
// CHECK: vector.store
func.func @repeated_transpose(%m: memref<4x16xf32>, %x: memref<2x16x4xf32>, %out: memref<2x16xf32>) {
  tile.kernel attributes {target = "cpu", schedule = #vortex.schedule<
      tile = [1], lanes = 1, mma = false, stages = 0, warps = 1, blocks = 1>} {
  ^bb0(%worker: index, %workers: index):
    %c0 = arith.constant 0 : index
    %l = tile.load %m at [%c0, %c0] : memref<4x16xf32> -> vector<4x16xf32>
    %y = tile.load %x at [%c0, %c0, %c0] : memref<2x16x4xf32> -> vector<2x16x4xf32>
    %t = vector.transpose %l, [1, 0] : vector<4x16xf32> to vector<16x4xf32>
    %b = vector.broadcast %t : vector<16x4xf32> to vector<2x16x4xf32>
    %terms = arith.addf %b, %y : vector<2x16x4xf32>
    %z = arith.constant dense<0.0> : vector<2x16xf32>
    %s = vector.multi_reduction <add>, %terms, %z [2] : vector<2x16x4xf32> to vector<2x16xf32>
    tile.save %s, %out at [%c0, %c0] : vector<2x16xf32>, memref<2x16xf32>
  }
  return
}
