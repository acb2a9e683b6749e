// RUN: vortex-opt %s --tile-distribute --cse --split-input-file --verify-diagnostics | FileCheck %s

!table = !vortex.page_table<page_size = 16>
!pool = memref<?x1x128xbf16>
!scores = memref<?x1x1xf32>
!array = memref<?xi32>

// A lane reads two pieces of 16 bytes from each of four pages. Eight lanes share four
// sums, and end with one each.
// CHECK-LABEL: @sum
// CHECK: tile.report page_outside_pool
// CHECK-COUNT-8: vector.maskedload {{.+}} {alignment = 16 : i64} {{.+}} into vector<8xbf16>
// CHECK-NOT: vector.maskedload
// CHECK-COUNT-60: math.fma
// CHECK-COUNT-4: gpu.shuffle xor
// CHECK-NOT: gpu.shuffle xor
// CHECK: vector.maskedstore
// CHECK-NOT: vector.maskedstore
func.func @sum(%array: !array, %pool: !pool, %scores: !scores, %row: index, %from: index, %to: index) {
  %kv = tile.csr_table %array, %array, %array : !array, !array, !array -> !table
  tile.kernel attributes {target = "sm_80", schedule = #vortex.schedule<
      tile = [1], lanes = 8, mma = false, stages = 0, warps = 1, blocks = 1>} {
  ^bb0(%worker: index, %workers: index):
    %ids = tile.page_ids %kv[%row, %from, %to] : !table -> vector<16xi32>
    %k = tile.read paged %pool[%ids] live %to : !pool, vector<16xi32> -> vector<16x128xbf16>
    %wide = arith.extf %k : vector<16x128xbf16> to vector<16x128xf32>
    %squares = arith.mulf %wide, %wide : vector<16x128xf32>
    %zeros = arith.constant dense<0.0> : vector<16xf32>
    %sums = vector.multi_reduction <add>, %squares, %zeros [1] : vector<16x128xf32> to vector<16xf32>
    tile.write paged %sums, %scores[%ids] live %to : vector<16xf32>, !scores, vector<16xi32>
  }
  return
}

// -----

!table = !vortex.page_table<page_size = 16>
!pool = memref<?x1x128xbf16>
!array = memref<?xi32>

// Operands are loaded as the instruction wants them, and sums are stored as it leaves them.
// CHECK-LABEL: @mma
// CHECK-COUNT-12: vector.maskedload {{.+}} into vector<8xbf16>
// CHECK-NOT: gpu.shuffle
// CHECK-COUNT-8: nvgpu.mma.sync({{.+}}) {mmaShape = [16, 8, 16]} : (vector<4x2xbf16>, vector<2x2xbf16>, vector<2x2xf32>)
// CHECK-NOT: nvgpu.mma.sync
// CHECK-COUNT-2: vector.maskedstore {{.+}} vector<2xf32>
func.func @mma(%array: !array, %pool: !pool, %queries: memref<?x8x128xbf16>, %out: memref<?x1x8xf32>, %row: index, %from: index, %to: index) {
  %kv = tile.csr_table %array, %array, %array : !array, !array, !array -> !table
  tile.kernel attributes {target = "sm_80", schedule = #vortex.schedule<
      tile = [1], lanes = 8, mma = true, stages = 0, warps = 1, blocks = 1>} {
  ^bb0(%worker: index, %workers: index):
    %ids = tile.page_ids %kv[%row, %from, %to] : !table -> vector<16xi32>
    %k = tile.read paged %pool[%ids] live %to : !pool, vector<16xi32> -> vector<16x128xbf16>
    %q = tile.read batched %queries[%row] : memref<?x8x128xbf16>, index -> vector<8x128xbf16>
    %zeros = arith.constant dense<0.0> : vector<16x8xf32>
    %logits = vector.contract {iterator_types = ["parallel", "parallel", "reduction"], indexing_maps = [
        affine_map<(p, g, d) -> (p, d)>, affine_map<(p, g, d) -> (g, d)>, affine_map<(p, g, d) -> (p, g)>]}
        %k, %q, %zeros : vector<16x128xbf16>, vector<8x128xbf16> into vector<16x8xf32>
    tile.write paged %logits, %out[%ids] live %to : vector<16x8xf32>, memref<?x1x8xf32>, vector<16xi32>
  }
  return
}

// -----

!table = !vortex.page_table<page_size = 16>
!pool = memref<?x1x128xbf16>
!array = memref<?xi32>

// CHECK-LABEL: @transposed_sum
// CHECK: nvgpu.mma.sync
// CHECK: gpu.shuffle idx
// CHECK: nvgpu.mma.sync
func.func @transposed_sum(%array: !array, %pool: !pool, %queries: memref<?x8x128xbf16>, %out: memref<?x1x8xf32>, %row: index, %from: index, %to: index) {
  %kv = tile.csr_table %array, %array, %array : !array, !array, !array -> !table
  tile.kernel attributes {target = "sm_80", schedule = #vortex.schedule<
      tile = [1], lanes = 8, mma = true, stages = 0, warps = 1, blocks = 1>} {
  ^bb0(%worker: index, %workers: index):
    %x = arith.constant dense<1.0> : vector<16x16xbf16>
    %y = arith.constant dense<2.0> : vector<8x16xbf16>
    %zeros = arith.constant dense<0.0> : vector<16x8xf32>
    %ids = tile.page_ids %kv[%row, %from, %to] : !table -> vector<16xi32>
    %first = vector.contract {iterator_types = ["parallel", "parallel", "reduction"], indexing_maps = [
        affine_map<(p, g, d) -> (p, d)>, affine_map<(p, g, d) -> (g, d)>, affine_map<(p, g, d) -> (p, g)>]}
        %x, %y, %zeros : vector<16x16xbf16>, vector<8x16xbf16> into vector<16x8xf32>
    %narrow = arith.truncf %first : vector<16x8xf32> to vector<16x8xbf16>
    %turned = vector.transpose %narrow, [1, 0] : vector<16x8xbf16> to vector<8x16xbf16>
    %logits = vector.contract {iterator_types = ["parallel", "parallel", "reduction"], indexing_maps = [
        affine_map<(p, g, d) -> (p, d)>, affine_map<(p, g, d) -> (g, d)>, affine_map<(p, g, d) -> (p, g)>]}
        %x, %turned, %zeros : vector<16x16xbf16>, vector<8x16xbf16> into vector<16x8xf32>
    tile.write paged %logits, %out[%ids] live %to : vector<16x8xf32>, memref<?x1x8xf32>, vector<16xi32>
  }
  return
}

// -----

!table = !vortex.page_table<page_size = 16>
!pool = memref<?x1x128xbf16>
!array = memref<?xi32>
!ring = memref<2x16x128xbf16, #gpu.address_space<workgroup>>

// A piece is read from the swizzled place that it was copied to.
// CHECK-LABEL: @ring
// CHECK: %[[RING:.+]] = tile.ring
// CHECK: %[[COLUMN:.+]] = arith.xori
// CHECK: %[[COUNT:.+]] = arith.select %{{.+}}, %c8{{.*}}, %c0
// CHECK-NEXT: nvgpu.device_async_copy %{{.+}}, %[[RING]][%[[SLOT:[^,]+]], %[[LINE:[^,]+]], %[[COLUMN]]], 8, %[[COUNT]] {bypassL1, tile.evict_first}
// CHECK-COUNT-7: nvgpu.device_async_copy
// CHECK-NOT: nvgpu.device_async_copy
// CHECK: vector.load %[[RING]][%[[SLOT]], %[[LINE]], %[[COLUMN]]] {alignment = 16 : i64} {{.+}} vector<8xbf16>
func.func @ring(%array: !array, %pool: !pool, %row: index, %from: index, %to: index) {
  %kv = tile.csr_table %array, %array, %array : !array, !array, !array -> !table
  tile.kernel attributes {target = "sm_80", schedule = #vortex.schedule<
      tile = [1], lanes = 4, mma = false, stages = 0, warps = 1, blocks = 1>} {
  ^bb0(%worker: index, %workers: index):
    %ring = tile.ring {swizzle = 64} : !ring
    %ids = tile.page_ids %kv[%row, %from, %to] : !table -> vector<16xi32>
    tile.copy_async paged %pool[%ids] live %to to %ring[%row] : !pool, vector<16xi32> to !ring
    %k = tile.read_stage %ring[%row] : !ring -> vector<16x128xbf16>
    tile.write paged %k, %pool[%ids] live %to : vector<16x128xbf16>, !pool, vector<16xi32>
  }
  return
}

// -----

!odd = memref<?x1x5xf32>

// Lanes past the line's end are masked, and of the lanes that hold the same element, one writes it.
// CHECK-LABEL: @padding
// CHECK: %[[LANE:.+]] = gpu.lane_id
// CHECK: %[[C5:.+]] = arith.constant 5 : index
// CHECK: %[[INSIDE:.+]] = arith.cmpi ult, %[[COLUMN:.+]], %[[C5]]
// CHECK: %[[READS:.+]] = arith.andi %{{.+}}, %[[INSIDE]]
// CHECK: %[[MASK:.+]] = vector.broadcast %[[READS]]
// CHECK: vector.maskedload %{{.+}}[%{{.+}}, %[[COLUMN]]], %[[MASK]]
// CHECK: %[[COPY:.+]] = arith.andi %[[LANE]], %c24
// CHECK: %[[OWNS:.+]] = arith.cmpi eq, %[[COPY]], %c0
// CHECK: arith.andi %[[READS]], %[[OWNS]]
// CHECK: vector.maskedstore
func.func @padding(%pool: !odd, %row: index) {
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

!odd = memref<?x1x5xf32>

// CHECK-LABEL: @cpu
// CHECK: tile.read
// CHECK: tile.write
func.func @cpu(%pool: !odd, %row: index) {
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

func.func @odd_size(%pool: !odd, %row: index) {
  tile.kernel attributes {target = "sm_80", schedule = #vortex.schedule<
      tile = [1], lanes = 8, mma = false, stages = 0, warps = 1, blocks = 1>} {
  ^bb0(%worker: index, %workers: index):
    // expected-error @below {{'tile.read' op expected vector sizes that are powers of two, but got 'vector<5xf32>'}}
    %line = tile.read batched %pool[%row] : !odd, index -> vector<5xf32>
  }
  return
}

// -----

func.func @outer_vector(%x: vector<4xf32>) {
  tile.kernel attributes {target = "sm_80", schedule = #vortex.schedule<
      tile = [1], lanes = 8, mma = false, stages = 0, warps = 1, blocks = 1>} {
  ^bb0(%worker: index, %workers: index):
    // expected-error @below {{'arith.negf' op expected vectors from inside the kernel}}
    %y = arith.negf %x : vector<4xf32>
  }
  return
}

// -----

func.func @unknown_op() {
  tile.kernel attributes {target = "sm_80", schedule = #vortex.schedule<
      tile = [1], lanes = 8, mma = false, stages = 0, warps = 1, blocks = 1>} {
  ^bb0(%worker: index, %workers: index):
    // expected-error @below {{'vector.create_mask' op cannot be distributed over lanes}}
    %mask = vector.create_mask %worker : vector<4xi1>
  }
  return
}

// -----

func.func @small_contraction() {
  tile.kernel attributes {target = "sm_80", schedule = #vortex.schedule<
      tile = [1], lanes = 8, mma = false, stages = 0, warps = 1, blocks = 1>} {
  ^bb0(%worker: index, %workers: index):
    %x = arith.constant dense<1.0> : vector<16x4xf16>
    %zeros = arith.constant dense<0.0> : vector<16x8xf32>
    %y = arith.constant dense<2.0> : vector<8x4xf16>
    // expected-error @below {{'vector.contract' op expected a sum in f32 of 16-bit products, over at least 16 x 8 x 16}}
    %sums = vector.contract {iterator_types = ["parallel", "parallel", "reduction"], indexing_maps = [
        affine_map<(p, g, d) -> (p, d)>, affine_map<(p, g, d) -> (g, d)>, affine_map<(p, g, d) -> (p, g)>]}
        %x, %y, %zeros : vector<16x4xf16>, vector<8x4xf16> into vector<16x8xf32>
  }
  return
}

// -----

!table = !vortex.page_table<page_size = 16>
!pool = memref<?x1x128xbf16>
!array = memref<?xi32>

func.func @id_type(%array: !array, %pool: !pool, %row: index, %from: index, %to: index) {
  %kv = tile.csr_table %array, %array, %array : !array, !array, !array -> !table
  tile.kernel attributes {target = "sm_80", schedule = #vortex.schedule<
      tile = [1], lanes = 8, mma = false, stages = 0, warps = 1, blocks = 1>} {
  ^bb0(%worker: index, %workers: index):
    // expected-error @below {{'tile.page_ids' op expected ids of type 'i32', but got 'i64'}}
    %ids = tile.page_ids %kv[%row, %from, %to] : !table -> vector<16xi64>
    tile.prefetch paged %pool[%ids] live %to as vector<16x128xbf16> : !pool, vector<16xi64>
  }
  return
}
