// RUN: vortex-opt %s --vortex-legalize-kernels=target=sm_80 --split-input-file --verify-diagnostics
// RUN: not vortex-opt %s --vortex-legalize-kernels=target=sm_70 --split-input-file 2>&1 | FileCheck %s

// CHECK: error: unknown target 'sm_70'; expected one of cpu, sm_80, sm_86, sm_89, sm_90a

gpu.module @kernels {
  gpu.func @sine(%x: f32) -> f32 {
    // expected-error @below {{'math.sin' op on 'f32' is not supported in a kernel}}
    %y = math.sin %x : f32
    gpu.return %y : f32
  }
}

// -----

gpu.module @kernels {
  gpu.func @double(%x: f64) -> f64 {
    // expected-error @below {{'math.exp' op on 'f64' is not supported in a kernel}}
    %y = math.exp %x : f64
    gpu.return %y : f64
  }
}
