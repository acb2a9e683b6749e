// RUN: vortex-opt %s --vortex-link-kernels --vortex-convert-host-to-abi | FileCheck %s

// Sizes come from the symbols, and a packed memref travels without its strides.
// CHECK:     llvm.func internal @vortex.entry.0(%[[CALL:.*]]: !llvm.ptr)
// CHECK:       %[[COUNT:.*]] = llvm.mlir.constant(3 : i64)
// CHECK:       llvm.alloca %[[COUNT]] x !llvm.ptr
// CHECK:       %[[FIELD:.*]] = llvm.getelementptr %[[CALL]][3]
// CHECK:       %[[SYMBOLS:.*]] = llvm.load %[[FIELD]]
// CHECK:       llvm.getelementptr %[[SYMBOLS]][1]
// CHECK:       %[[GROUP:.*]] = llvm.mlir.constant(128 : i64)
// CHECK:       %[[GROUPS:.*]] = arith.ceildivsi %{{.*}}, %[[GROUP]]
// CHECK:       llvm.mul %{{.*}}, %[[GROUPS]]
// CHECK:     llvm.mlir.global private constant @vortex.shape
// CHECK:     llvm.mlir.global private constant @vortex.scratch

module attributes {gpu.container_module} {
  func.func @f(%x: memref<?x?xi8>, %sum: memref<f32>, %scales: memref<?x?xf32>,
               %workspace: memref<?xi8>, %status: memref<5xi64>, %processors: index)
      attributes {tile.signature = #tile.signature<
        parameters = [<"x", read, tensor<?x?xi8>, affine_map<()[s0, s1] -> (s0, s1)>>,
                      <"sum", result, tensor<f32>, affine_map<() -> ()>>]
        scratch = [<memref<?x?xf32>, affine_map<()[s0, s1] -> (s0, s1 ceildiv 128)>>]>} {
    %c1 = arith.constant 1 : index
    gpu.launch_func @kernels::@kernel blocks in (%c1, %c1, %c1) threads in (%c1, %c1, %c1)
        args(%scales : memref<?x?xf32>)
    return
  }
  gpu.module @kernels {
    gpu.func @kernel(%scales: memref<?x?xf32>) kernel { gpu.return }
  }
}
