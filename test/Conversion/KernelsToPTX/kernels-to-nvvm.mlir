// RUN: vortex-opt %s --vortex-convert-kernels-to-nvvm --split-input-file --verify-diagnostics | FileCheck %s

// CHECK:      llvm.mlir.global external @vortex_shared() {addr_space = 3 : i32, alignment = 1024 : i64} : !llvm.array<0 x i8>
// CHECK:      llvm.func @kernel(%{{[^:]*}}: !llvm.ptr, %{{[^:]*}}: i64, %{{[^:]*}}: !llvm.ptr, %{{[^:]*}}: i64)
// CHECK-SAME:   nvvm.kernel, nvvm.minctasm = 1 : i32, nvvm.reqntid = array<i32: 64, 1, 1>
// CHECK:        llvm.mlir.addressof @vortex_shared
// CHECK:        nvvm.read.ptx.sreg.tid.x range <i32, 0, 64>
// CHECK:        llvm.intr.sqrt
// CHECK:        llvm.intr.maxnum
gpu.module @kernels {
  gpu.func @kernel(%pool: memref<?x2x8xf32, strided<[64, 16, 1]>>, %status: memref<5xi64>, %page: index) kernel
      attributes {dynamic_shared_bytes = 256 : i32, known_block_size = array<i32: 64, 1, 1>} {
    %c0 = arith.constant 0 : index
    %shared = gpu.dynamic_shared_memory : memref<?xi8, #gpu.address_space<workgroup>>
    %ring = memref.view %shared[%c0][] : memref<?xi8, #gpu.address_space<workgroup>> to memref<64xf32, #gpu.address_space<workgroup>>
    %thread = gpu.thread_id x
    %x = memref.load %pool[%page, %c0, %c0] : memref<?x2x8xf32, strided<[64, 16, 1]>>
    %y = math.sqrt %x : f32
    %z = arith.maxnumf %x, %y : f32
    memref.store %z, %ring[%thread] : memref<64xf32, #gpu.address_space<workgroup>>
    gpu.return
  }
}

// -----

gpu.module @kernels {
  // expected-error @below {{'gpu.func' op expected a kernel from --vortex-link-kernels}}
  gpu.func @unlinked() kernel { gpu.return }
}

// -----

gpu.module @kernels {
  // expected-error @below {{'gpu.func' op expected scalars and strided memrefs in the default memory space as arguments, but got 'vector<4xf32>'}}
  gpu.func @vector(%x: vector<4xf32>) kernel
      attributes {dynamic_shared_bytes = 0 : i32, known_block_size = array<i32: 1, 1, 1>} {
    gpu.return
  }
}
