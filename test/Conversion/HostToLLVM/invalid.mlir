// RUN: vortex-opt %s --vortex-link-kernels --vortex-convert-host-to-abi --vortex-convert-kernels-to-cpu \
// RUN:   --vortex-convert-host-to-llvm --split-input-file --verify-diagnostics

// expected-error @below {{expected a function to compile}}
module {}

// -----

// expected-error @below {{'func.func' op cannot be compiled: it has no body}}
func.func private @declared()

// -----

// expected-error @below {{'func.func' op cannot be compiled: expected a function of page tables and vtensors, but got '() -> ()'}}
func.func @plain() { return }

// -----

// expected-error @below {{'memref.global' op cannot be compiled: expected a func.func}}
memref.global @table : memref<4xi32>

// -----

// expected-error @below {{'func.func' op expected 2 memrefs as in the signature, then an index, and no results, but got '(memref<?xi8>, index) -> ()'}}
func.func @no_status(%workspace: memref<?xi8>, %processors: index)
    attributes {tile.signature = #tile.signature<parameters = []>} { return }

// -----

// expected-error @below {{'func.func' op has a name with a zero byte in it}}
func.func @"a\00b"(%workspace: memref<?xi8>, %status: memref<5xi64>, %processors: index)
    attributes {tile.signature = #tile.signature<parameters = []>} { return }

// -----

func.func @leftover(%workspace: memref<?xi8>, %status: memref<5xi64>, %processors: index)
    attributes {tile.signature = #tile.signature<parameters = []>} {
  %zero = arith.constant 0 : i8
  // expected-error @below {{'linalg.fill' op is not supported outside a kernel}}
  linalg.fill ins(%zero : i8) outs(%workspace : memref<?xi8>)
  return
}

// -----

module attributes {gpu.container_module} {
  gpu.module @m {
    gpu.func @k() kernel { gpu.return }
  }
  func.func @cluster(%n: index) {
    %c1 = arith.constant 1 : index
    // expected-error @below {{'gpu.launch_func' op expected a 1-D cluster of 1 to 8 blocks}}
    gpu.launch_func @m::@k clusters in (%c1, %n, %c1) blocks in (%n, %c1, %c1) threads in (%c1, %c1, %c1)
    return
  }
}

// -----

module attributes {gpu.container_module} {
  gpu.module @m {
    gpu.func @k() kernel { gpu.return }
  }
  func.func @plane(%n: index) {
    %c1 = arith.constant 1 : index
    // expected-error @below {{'gpu.launch_func' op expected a synchronous launch of a 1-D grid of 1-D blocks}}
    gpu.launch_func @m::@k blocks in (%n, %n, %c1) threads in (%c1, %c1, %c1)
    return
  }
}

// -----

module attributes {gpu.container_module} {
  gpu.module @m {
    gpu.func @k() kernel { gpu.return }
  }
  func.func @dynamic_block(%n: index) {
    %c1 = arith.constant 1 : index
    // expected-error @below {{'gpu.launch_func' op expected constant sizes of the block and of its shared memory}}
    gpu.launch_func @m::@k blocks in (%c1, %c1, %c1) threads in (%n, %c1, %c1)
    return
  }
}

// -----

module attributes {gpu.container_module} {
  gpu.module @m {
    gpu.func @k() kernel { gpu.return }
  }
  func.func @two_shapes() {
    %c1 = arith.constant 1 : index
    %c32 = arith.constant 32 : index
    gpu.launch_func @m::@k blocks in (%c1, %c1, %c1) threads in (%c1, %c1, %c1)
    // expected-error @below {{'gpu.launch_func' op has 32 threads and 0 bytes of shared memory, but an earlier launch of its kernel has 1 and 0}}
    gpu.launch_func @m::@k blocks in (%c1, %c1, %c1) threads in (%c32, %c1, %c1)
    return
  }
}

// -----

gpu.module @m {
  // expected-error @below {{'gpu.func' op is not supported in a gpu.module: expected only kernels without memory attributions}}
  gpu.func @callee() { gpu.return }
}

// -----

module attributes {gpu.container_module} {
  gpu.module @m {
    // expected-error @below {{'gpu.func' op expected blocks of one thread and no shared memory on the CPU, but got 32 threads and 0 bytes}}
    gpu.func @k() kernel { gpu.return }
  }
  func.func @warp(%workspace: memref<?xi8>, %status: memref<5xi64>, %processors: index)
      attributes {tile.signature = #tile.signature<parameters = []>} {
    %c1 = arith.constant 1 : index
    %c32 = arith.constant 32 : index
    gpu.launch_func @m::@k blocks in (%c1, %c1, %c1) threads in (%c32, %c1, %c1)
    return
  }
}

// -----

module attributes {gpu.container_module} {
  gpu.module @m {
    gpu.func @k() kernel {
      %all = arith.constant -1 : i32
      // expected-error @below {{'nvvm.bar.warp.sync' op with operands ('i32') has no lowering for this target}}
      nvvm.bar.warp.sync %all : i32
      gpu.return
    }
  }
  func.func @gpu_op(%workspace: memref<?xi8>, %status: memref<5xi64>, %processors: index)
      attributes {tile.signature = #tile.signature<parameters = []>} {
    %c1 = arith.constant 1 : index
    gpu.launch_func @m::@k blocks in (%c1, %c1, %c1) threads in (%c1, %c1, %c1)
    return
  }
}
