// RUN: vortex-opt %s --vortex-convert-kernels-to-cpu | FileCheck %s
// RUN: vortex-opt %s --vortex-convert-kernels-to-cpu --vortex-convert-host-to-llvm | FileCheck %s --check-prefix=LLVM --implicit-check-not=llvm.alloca

// CHECK:         llvm.func internal @kernel(%[[ARGUMENTS:.*]]: !llvm.ptr, %[[BLOCK:.*]]: i64, %[[BLOCKS:.*]]: i64)
// CHECK-SAME:        frame_pointer = #llvm.framePointerKind<all>
// CHECK-COUNT-2:   llvm.getelementptr %[[ARGUMENTS]]
// CHECK:           %[[FIRST:.*]] = arith.index_cast %[[BLOCK]]
// CHECK:           %[[STEP:.*]] = arith.index_cast %[[BLOCKS]]
// CHECK:           scf.for %{{.*}} = %[[FIRST]] to %{{.*}} step %[[STEP]]
// CHECK:           llvm.return
// CHECK-NOT:     gpu.

// LLVM:          llvm.sdiv
// LLVM:          llvm.cond_br
// LLVM:          llvm.store %{{.*}} {alignment = 16 : i64} : vector<8xi16>, !llvm.ptr

gpu.module @kernels {
  gpu.func @kernel(%pool: memref<?x8xbf16>) kernel
      attributes {dynamic_shared_bytes = 0 : i32, known_block_size = array<i32: 1, 1, 1>} {
    %c0 = arith.constant 0 : index
    %ones = arith.constant dense<1.0> : vector<8xbf16>
    %block = gpu.block_id x
    %blocks = gpu.grid_dim x
    %size = memref.dim %pool, %c0 : memref<?x8xbf16>
    %pages = arith.ceildivsi %size, %blocks : index
    scf.for %page = %block to %pages step %blocks {
      vector.store %ones, %pool[%page, %c0] {alignment = 16} : memref<?x8xbf16>, vector<8xbf16>
    }
    gpu.return
  }
}
