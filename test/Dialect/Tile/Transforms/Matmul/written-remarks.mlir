// RUN: vortex-opt %s --tile-schedule=target=sm_90a --tile-specialize-warps --tile-pipeline \
// RUN:   --split-input-file --verify-diagnostics

!ring = memref<2x1x64x64xbf16, #gpu.address_space<workgroup>>
!buffer = memref<?x64xbf16>
!sums = vector<16x64xf32>
func.func @f(%a: !buffer, %n: index) {
  %c0 = arith.constant 0 : index
  %c16 = arith.constant 16 : index
  // expected-remark @below {{stages use mma.sync, not wgmma: four warps do not take 64 rows in order}}
  tile.kernel attributes {schedule = #vortex.schedule<warps = 4>} {
  ^bb0(%worker: index, %workers: index):
    %ring = tile.stage_ring : !ring
    %zeros = arith.constant dense<0.0> : !sums
    %end = scf.for %k = %c0 to %n step %c16 iter_args(%acc = %zeros) -> !sums {
      tile.fill_stage %ring[%c0] from %a at [%c0, %c0] : !ring from !buffer
      %sums = tile.stage_matmul %ring[%c0], %ring[%c0] at [%c0, %c0] into %acc : !ring, !ring into !sums
      scf.yield %sums : !sums
    }
  }
  return
}

// -----

!ring = memref<2x1x64x64xbf16, #gpu.address_space<workgroup>>
!buffer = memref<?x64xbf16>
!sums = vector<16x64xf32>
func.func @f(%a: !buffer, %n: index) {
  %c0 = arith.constant 0 : index
  %c16 = arith.constant 16 : index
  // expected-remark @below {{stages use mma.sync, not wgmma: a block has 2 warps, not 4 or 8}}
  tile.kernel attributes {schedule = #vortex.schedule<warps = 2>} {
  ^bb0(%worker: index, %workers: index):
    %ring = tile.stage_ring : !ring
    %zeros = arith.constant dense<0.0> : !sums
    %end = scf.for %k = %c0 to %n step %c16 iter_args(%acc = %zeros) -> !sums {
      tile.fill_stage %ring[%c0] from %a at [%c0, %c0] : !ring from !buffer
      %sums = tile.stage_matmul %ring[%c0], %ring[%c0] at [%c0, %c0] into %acc : !ring, !ring into !sums
      scf.yield %sums : !sums
    }
  }
  return
}

// -----

!ring = memref<1x1x64x64xbf16, #gpu.address_space<workgroup>>
!buffer = memref<?x64xbf16>
!sums = vector<16x64xf32>
func.func @f(%a: !buffer, %n: index) {
  %c0 = arith.constant 0 : index
  %c16 = arith.constant 16 : index
  // expected-remark @below {{stages use mma.sync, not wgmma: the rings do not have the same two or more slots}}
  tile.kernel attributes {schedule = #vortex.schedule<warps = 4>} {
  ^bb0(%worker: index, %workers: index):
    %ring = tile.stage_ring : !ring
    %zeros = arith.constant dense<0.0> : !sums
    %end = scf.for %k = %c0 to %n step %c16 iter_args(%acc = %zeros) -> !sums {
      // expected-remark @below {{stages are not filled ahead: a ring has one slot}}
      tile.fill_stage %ring[%c0] from %a at [%c0, %c0] : !ring from !buffer
      %sums = tile.stage_matmul %ring[%c0], %ring[%c0] at [%c0, %c0] into %acc : !ring, !ring into !sums
      scf.yield %sums : !sums
    }
  }
  return
}

// -----

!ring = memref<2x1x64x64xbf16, #gpu.address_space<workgroup>>
!buffer = memref<?x64xbf16>
!sums = vector<16x64xf32>
func.func @f(%a: !buffer, %n: index) {
  %c0 = arith.constant 0 : index
  %c16 = arith.constant 16 : index
  // expected-remark @below {{stages use mma.sync, not wgmma: four warps do not take 64 rows in order}}
  tile.kernel attributes {schedule = #vortex.schedule<warps = 4>} {
  ^bb0(%worker: index, %workers: index):
    %ring = tile.stage_ring : !ring
    %zeros = arith.constant dense<0.0> : !sums
    %end = scf.for %k = %c0 to %n step %c16 iter_args(%acc = %zeros) -> !sums {
      // expected-remark @below {{stages are not filled ahead: their loop holds other fills}}
      tile.fill_stage %ring[%c0] from %a at [%c0, %c0] : !ring from !buffer
      %sums = tile.stage_matmul %ring[%c0], %ring[%c0] at [%c0, %c0] into %acc : !ring, !ring into !sums
      // expected-remark @below {{stages are not filled ahead: their loop holds other fills}}
      tile.fill_stage %ring[%c0] from %a at [%c0, %c0] : !ring from !buffer
      %more = tile.stage_matmul %ring[%c0], %ring[%c0] at [%c0, %c0] into %sums : !ring, !ring into !sums
      scf.yield %sums : !sums
    }
  }
  return
}

// -----

!ring = memref<2x1x64x64xbf16, #gpu.address_space<workgroup>>
!buffer = memref<?x64xbf16>
!sums = vector<16x64xf32>
func.func @f(%a: !buffer, %n: index) {
  %c0 = arith.constant 0 : index
  %c16 = arith.constant 16 : index
  // expected-remark @below {{stages use mma.sync, not wgmma: a matmul reads a slot that was not filled just before it}}
  // expected-remark @below {{stages are not filled ahead: a matmul reads a slot that was not filled just before it}}
  tile.kernel attributes {schedule = #vortex.schedule<warps = 4>} {
  ^bb0(%worker: index, %workers: index):
    %ring = tile.stage_ring : !ring
    %zeros = arith.constant dense<0.0> : !sums
    %end = scf.for %k = %c0 to %n step %c16 iter_args(%acc = %zeros) -> !sums {
      tile.fill_stage %ring[%k] from %a at [%c0, %c0] : !ring from !buffer
      %sums = tile.stage_matmul %ring[%c0], %ring[%c0] at [%c0, %c0] into %acc : !ring, !ring into !sums
      scf.yield %sums : !sums
    }
  }
  return
}

// -----

!ring = memref<2x1x64x64xbf16, #gpu.address_space<workgroup>>
!buffer = memref<?x64xbf16>
!sums = vector<16x64xf32>
func.func @f(%a: !buffer, %n: index) {
  %c0 = arith.constant 0 : index
  %c16 = arith.constant 16 : index
  // expected-remark @below {{stages use mma.sync, not wgmma: an op may depend on the number of warps in a block}}
  tile.kernel attributes {schedule = #vortex.schedule<warps = 4>} {
  ^bb0(%worker: index, %workers: index):
    %ring = tile.stage_ring : !ring
    %zeros = arith.constant dense<0.0> : !sums
    %end = scf.for %k = %c0 to %n step %c16 iter_args(%acc = %zeros) -> !sums {
      tile.fill_stage %ring[%c0] from %a at [%c0, %c0] : !ring from !buffer
      %sums = tile.stage_matmul %ring[%c0], %ring[%c0] at [%c0, %c0] into %acc : !ring, !ring into !sums
      gpu.barrier
      scf.yield %sums : !sums
    }
  }
  return
}
