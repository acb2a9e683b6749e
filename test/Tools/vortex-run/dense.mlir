// Dense tensors take their dynamic sizes from --sizes, or from a file.
// RUN: vortex-run %s --device=cpu --sizes=3,5 --outputs=%t | FileCheck %s
// CHECK: y: F32[5, 3]

// RUN: vortex-run %s --device=emulated --sizes=3,5 --expect=%t | FileCheck %s --check-prefix=SAME
// SAME: y: error 0 (limit 0.0001): ok

// RUN: not vortex-run %s --device=cpu --sizes=3,5 --seed=1 --expect=%t 2>&1 | FileCheck %s --check-prefix=SEED
// SEED: error: 'y' does not match

// RUN: vortex-run %s --device=cpu --sizes=0 | FileCheck %s --check-prefix=EMPTY
// EMPTY: y: F32[0, 0]

// RUN: vortex-run %s --device=cpu --benchmark | FileCheck %s --check-prefix=DEFAULT
// DEFAULT: y: F32[128, 128]
// DEFAULT: data: 81.9 kB

// RUN: not vortex-run %s --device=cpu --sizes=-1 2>&1 | FileCheck %s --check-prefix=NEGATIVE
// NEGATIVE: error: --sizes must be between 0 and 2147483647, but is -1

// A transpose, written as a launch so that only the runtime's side is tested.
module attributes {gpu.container_module} {
  func.func @transpose(%x: memref<?x?xi8>, %y: memref<?x?xf32>, %workspace: memref<?xi8>, %status: memref<5xi64>, %processors: index)
      attributes {tile.signature = #tile.signature<parameters = [
        <"x", read, tensor<?x?xi8>, affine_map<()[s0, s1] -> (s0, s1)>>,
        <"y", result, tensor<?x?xf32>, affine_map<()[s0, s1] -> (s1, s0)>>]>} {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %rows = memref.dim %x, %c0 : memref<?x?xi8>
    gpu.launch_func @kernels::@kernel blocks in (%rows, %c1, %c1) threads in (%c1, %c1, %c1)
        args(%x : memref<?x?xi8>, %y : memref<?x?xf32>)
    return
  }
  gpu.module @kernels {
    gpu.func @kernel(%x: memref<?x?xi8>, %y: memref<?x?xf32>) kernel {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %i = gpu.block_id x
      %columns = memref.dim %x, %c1 : memref<?x?xi8>
      scf.for %j = %c0 to %columns step %c1 {
        %byte = memref.load %x[%i, %j] : memref<?x?xi8>
        %float = arith.sitofp %byte : i8 to f32
        memref.store %float, %y[%j, %i] : memref<?x?xf32>
      }
      gpu.return
    }
  }
}
