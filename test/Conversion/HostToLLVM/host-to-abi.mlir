// RUN: vortex-opt %s --vortex-link-kernels --vortex-convert-host-to-abi=target=sm_90a | FileCheck %s --check-prefixes=CHECK,GPU
// RUN: vortex-opt %s --vortex-link-kernels --vortex-convert-host-to-abi=target=cpu | FileCheck %s --check-prefixes=CHECK,CPU

// CHECK-NOT: @memcpy
// CHECK:     llvm.func internal @vortex.entry.0(%[[CALL:.*]]: !llvm.ptr) attributes {no_inline, optimize_none}
// The pool travels as its address and its one dynamic size.
// CHECK:       %[[COUNT:.*]] = llvm.mlir.constant(2 : i64)
// CHECK:       %[[ARGUMENTS:.*]] = llvm.alloca %[[COUNT]] x !llvm.ptr
// CHECK:       %[[FIELD:.*]] = llvm.getelementptr %[[CALL]][0]
// CHECK:       %[[LAUNCH:.*]] = llvm.load %[[FIELD]]
// CHECK:       %[[KERNEL:.*]] = llvm.mlir.constant(0 : i64)
// CHECK:       llvm.call %[[LAUNCH]](%[[CALL]], %[[KERNEL]], %{{.*}}, %[[ARGUMENTS]])

// GPU:       llvm.mlir.global external constant @vortex_ptx
// CPU:       llvm.func @vortex_memcpy_0(!llvm.ptr, i64, i64)
// CHECK:     llvm.mlir.global private constant @{{.*}}("vortex_memcpy_0\00")
// CHECK:     llvm.mlir.global private constant @vortex.kernels
// CPU:         llvm.mlir.addressof @vortex_memcpy_0
// CHECK:       %[[THREADS:.*]] = llvm.mlir.constant(64 : i64)
// CHECK-NEXT:  llvm.insertvalue %[[THREADS]], %{{.*}}[2]
// CHECK-NEXT:  %[[DEPENDENT:.*]] = llvm.mlir.constant(1 : i64)
// CHECK-NEXT:  llvm.insertvalue %[[DEPENDENT]], %{{.*}}[4]
// CHECK:     llvm.mlir.global private constant @{{.*}}("pool\00")
// CHECK:     llvm.mlir.global private constant @{{.*}}("memcpy\00")
// CHECK:     llvm.mlir.global private constant @vortex.functions
// CHECK:       llvm.mlir.addressof @vortex.entry.0
// CHECK:     llvm.mlir.global external constant @vortex_module
// GPU:         llvm.mlir.addressof @vortex_ptx

module attributes {gpu.container_module} {
  func.func @memcpy(%pool: memref<?x2x8xf32>, %workspace: memref<?xi8>, %status: memref<5xi64>, %processors: index)
      attributes {tile.signature = #tile.signature<parameters = [<"pool", read_write, !vortex.vtensor<?x2x8xf32, paged>>]>} {
    %c1 = arith.constant 1 : index
    %c64 = arith.constant 64 : index
    gpu.launch_func @kernels::@kernel blocks in (%processors, %c1, %c1) threads in (%c64, %c1, %c1)
        args(%pool : memref<?x2x8xf32>)
    return
  }
  gpu.module @kernels {
    gpu.func @kernel(%pool: memref<?x2x8xf32>) kernel {
      nvvm.griddepcontrol wait
      gpu.return
    }
  }
}
