// RUN: vortex-opt %s --tile-schedule=target=sm_80 --split-input-file --verify-diagnostics
// RUN: not vortex-opt %s --tile-schedule=target=cpu --split-input-file 2>&1 | FileCheck %s

// CHECK: error: 'tile.kernel' op has stages in shared memory, which the CPU lacks
!ring = memref<2x1x64x64xbf16, #gpu.address_space<workgroup>>
!buffer = memref<?x64xbf16>
!sums = vector<16x64xf32>
func.func @f(%a: !buffer, %n: index) {
  %c0 = arith.constant 0 : index
  // expected-error @below {{has stages, so expected a schedule whose warps are a power of two up to 32, but got 3}}
  tile.kernel attributes {schedule = #vortex.schedule<warps = 3>} {
  ^bb0(%worker: index, %workers: index):
    %ring = tile.stage_ring : !ring
    tile.fill_stage %ring[%c0] from %a at [%c0, %c0] : !ring from !buffer
  }
  return
}

// -----

!ring = memref<2x1x64x64xbf16, #gpu.address_space<workgroup>>
!buffer = memref<?x64xbf16>
!sums = vector<16x64xf32>
func.func @f(%a: !buffer, %n: index) {
  %c0 = arith.constant 0 : index
  // expected-error @below {{expected no config, since its stages are already written}}
  tile.kernel attributes {config = #vortex.matmul_config<stages = 2>} {
  ^bb0(%worker: index, %workers: index):
    %ring = tile.stage_ring : !ring
    tile.fill_stage %ring[%c0] from %a at [%c0, %c0] : !ring from !buffer
  }
  return
}

// -----

!ring = memref<2x1x64x64xbf16, #gpu.address_space<workgroup>>
!buffer = memref<?x64xbf16>
!sums = vector<16x64xf32>
func.func @f(%a: !buffer, %n: index) {
  %c0 = arith.constant 0 : index
  // expected-error @below {{expected a schedule without a tile, since its loops are already written}}
  tile.kernel attributes {schedule = #vortex.schedule<tile = [16, 16], warps = 4>} {
  ^bb0(%worker: index, %workers: index):
    %ring = tile.stage_ring : !ring
    tile.fill_stage %ring[%c0] from %a at [%c0, %c0] : !ring from !buffer
  }
  return
}

// -----

!ring = memref<2x1x64x64xbf16, #gpu.address_space<workgroup>>
!buffer = memref<?x64xbf16>
!sums = vector<16x64xf32>
func.func @f(%a: !buffer, %n: index) {
  %c0 = arith.constant 0 : index
  tile.kernel attributes {schedule = #vortex.schedule<warps = 4>} {
  ^bb0(%worker: index, %workers: index):
    %ring = tile.stage_ring : !ring
    // expected-error @below {{expected operands on which all warps of a block agree}}
    tile.fill_stage %ring[%c0] from %a at [%worker, %c0] : !ring from !buffer
  }
  return
}

// -----

!ring = memref<2x1x64x64xbf16, #gpu.address_space<workgroup>>
!buffer = memref<?x64xbf16>
!sums = vector<16x64xf32>
func.func @f(%a: !buffer, %n: index) {
  %c0 = arith.constant 0 : index
  tile.kernel attributes {schedule = #vortex.schedule<warps = 4>} {
  ^bb0(%worker: index, %workers: index):
    %ring = tile.stage_ring : !ring
    // expected-note @below {{they may part here}}
    scf.for %i = %worker to %n step %workers {
      // expected-error @below {{expected all warps of a block to reach it together}}
      tile.fill_stage %ring[%c0] from %a at [%c0, %c0] : !ring from !buffer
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
  %c4 = arith.constant 4 : index
  tile.kernel attributes {schedule = #vortex.schedule<warps = 4>} {
  ^bb0(%worker: index, %workers: index):
    %ring = tile.stage_ring : !ring
    %last = scf.for %i = %c0 to %n step %c4 iter_args(%line = %c0) -> index {
      // expected-error @below {{expected operands on which all warps of a block agree}}
      tile.fill_stage %ring[%c0] from %a at [%line, %c0] : !ring from !buffer
      scf.yield %worker : index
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
  %c4 = arith.constant 4 : index
  %c32 = arith.constant 32 : index
  tile.kernel attributes {schedule = #vortex.schedule<warps = 4>} {
  ^bb0(%worker: index, %workers: index):
    %ring = tile.stage_ring : !ring
    %zeros = arith.constant dense<0.0> : !sums
    %warp = arith.remui %worker, %c4 : index
    %row = arith.muli %warp, %c32 : index
    tile.fill_stage %ring[%c0] from %a at [%c0, %c0] : !ring from !buffer
    // expected-error @below {{expected a row that is a multiple of 16 from 0 to 48, but warp 2 has 64}}
    %sums = tile.stage_matmul %ring[%c0], %ring[%c0] at [%row, %c0] into %zeros : !ring, !ring into !sums
  }
  return
}

// -----

!ring = memref<2x1x64x64xbf16, #gpu.address_space<workgroup>>
!buffer = memref<?x64xbf16>
!sums = vector<16x64xf32>
func.func @f(%a: !buffer, %n: index) {
  %c0 = arith.constant 0 : index
  tile.kernel attributes {schedule = #vortex.schedule<warps = 4>} {
  ^bb0(%worker: index, %workers: index):
    // expected-error @below {{is read, but never filled}}
    %ring = tile.stage_ring : !ring
    %zeros = arith.constant dense<0.0> : !sums
    %sums = tile.stage_matmul %ring[%c0], %ring[%c0] at [%c0, %c0] into %zeros : !ring, !ring into !sums
  }
  return
}

// -----

!ring = memref<2x1x48x64xbf16, #gpu.address_space<workgroup>>
!buffer = memref<?x64xbf16>
!sums = vector<16x64xf32>
func.func @f(%a: !buffer, %n: index) {
  %c0 = arith.constant 0 : index
  tile.kernel attributes {schedule = #vortex.schedule<warps = 4>} {
  ^bb0(%worker: index, %workers: index):
    // expected-error @below {{expected a power of two of lines, but got 48}}
    %ring = tile.stage_ring : !ring
    tile.fill_stage %ring[%c0] from %a at [%c0, %c0] : !ring from !buffer
  }
  return
}

// -----

!ring = memref<2x1x64x64xbf16, #gpu.address_space<workgroup>>
!buffer = memref<?x64xbf16>
!sums = vector<16x64xf32>
func.func @f(%a: !buffer, %n: index) {
  %c0 = arith.constant 0 : index
  tile.kernel attributes {schedule = #vortex.schedule<warps = 4>} {
  ^bb0(%worker: index, %workers: index):
    // expected-error @below {{expected only fills and matmuls as its users}}
    %ring = tile.stage_ring : !ring
    tile.fill_stage %ring[%c0] from %a at [%c0, %c0] : !ring from !buffer
    %x = memref.load %ring[%c0, %c0, %c0, %c0] : !ring
  }
  return
}

// -----

!ring = memref<2x1x64x64xbf16, #gpu.address_space<workgroup>>
!buffer = memref<?x64xbf16>
!sums = vector<16x64xf32>
func.func @f(%a: !buffer, %n: index) {
  %c0 = arith.constant 0 : index
  tile.kernel attributes {schedule = #vortex.schedule<warps = 4>} {
  ^bb0(%worker: index, %workers: index):
    %ring = tile.stage_ring : !ring
    %other = memref.alloc() : !ring
    // expected-error @below {{expected a ring from 'tile.stage_ring'}}
    tile.fill_stage %other[%c0] from %a at [%c0, %c0] : !ring from !buffer
  }
  return
}

// -----

!ring = memref<2x1x64x64xbf16, #gpu.address_space<workgroup>>
!buffer = memref<?x64xbf16>
!sums = vector<16x64xf32>
func.func @f(%a: !buffer, %n: index) {
  %c0 = arith.constant 0 : index
  tile.kernel attributes {schedule = #vortex.schedule<warps = 4>} {
  ^bb0(%worker: index, %workers: index):
    %ring = tile.stage_ring : !ring
    // expected-error @below {{is asynchronous, which only a back end may make it}}
    tile.fill_stage %ring[%c0] from %a at [%c0, %c0] {async} : !ring from !buffer
  }
  return
}

// -----

!ring = memref<2x1x64x64xbf16, #gpu.address_space<workgroup>>
!buffer = memref<?x?xbf16>
!sums = vector<16x64xf32>
func.func @f(%a: !buffer, %n: index) {
  %c0 = arith.constant 0 : index
  tile.kernel attributes {schedule = #vortex.schedule<warps = 4>} {
  ^bb0(%worker: index, %workers: index):
    %ring = tile.stage_ring : !ring
    // expected-error @below {{expected lines of a static length, but got 'memref<?x?xbf16>'}}
    tile.fill_stage %ring[%c0] from %a at [%c0, %c0] : !ring from !buffer
  }
  return
}

// -----

!ring = memref<64x1x64x64xbf16, #gpu.address_space<workgroup>>
!buffer = memref<?x64xbf16>
!sums = vector<16x64xf32>
func.func @f(%a: !buffer, %n: index) {
  %c0 = arith.constant 0 : index
  // expected-error @below {{needs 524288 bytes of shared memory, but sm_80 allows 166912}}
  tile.kernel attributes {schedule = #vortex.schedule<warps = 4>} {
  ^bb0(%worker: index, %workers: index):
    %ring = tile.stage_ring : !ring
    tile.fill_stage %ring[%c0] from %a at [%c0, %c0] : !ring from !buffer
  }
  return
}

