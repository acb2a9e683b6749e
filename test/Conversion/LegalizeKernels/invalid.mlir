// RUN: vortex-opt %s --vortex-legalize-kernels=target=sm_80 --split-input-file --verify-diagnostics
// RUN: not vortex-opt %s --vortex-legalize-kernels=target=sm_70 --split-input-file 2>&1 | FileCheck %s

// CHECK: error: unknown target 'sm_70'; expected one of cpu, sm_80, sm_86, sm_89, sm_90a

gpu.module @kernels {
  gpu.func @sine(%x: f64) -> f64 {
    // expected-error @below {{'math.sin' op with a result of 'f64' is not supported in a kernel}}
    %y = math.sin %x : f64
    gpu.return %y : f64
  }
}

// -----

gpu.module @kernels {
  gpu.func @double(%x: f64) -> f64 {
    // expected-error @below {{'math.exp' op with a result of 'f64' is not supported in a kernel}}
    %y = math.exp %x : f64
    gpu.return %y : f64
  }
}

// -----

gpu.module @kernels {
  gpu.func @foreign(%x: f32) -> f128 {
    // expected-error @below {{'llvm.intr.cos' op with a result of 'f32' is not supported in a kernel}}
    %y = llvm.intr.cos(%x) : (f32) -> f32
    // expected-error @below {{'arith.extf' op with a result of 'f128' is not supported in a kernel}}
    %z = arith.extf %y : f32 to f128
    gpu.return %z : f128
  }
}

// -----

gpu.module @kernels {
  gpu.func @rounding(%x: f32) -> (f16, bf16) {
    // expected-error @below {{'arith.truncf' op expected to round 'to_nearest_even' in a kernel, but got 'toward_zero'}}
    %y = arith.truncf %x toward_zero : f32 to f16
    %z = arith.truncf %x to_nearest_even : f32 to bf16
    gpu.return %y, %z : f16, bf16
  }
}
