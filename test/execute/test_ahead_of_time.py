"""Objects and headers from `vortex-compile`, linked into C programs with the runtime alone."""

import shutil
import subprocess
from pathlib import Path

import pytest

import vortex_ctypes as vx

ROOT = Path(__file__).resolve().parents[2]
EXAMPLE = ROOT / "examples" / "ahead-of-time"
#: For each ABI version, the example's header, and its objects for x86-64 and sm_80.
STORED = Path(__file__).parent / "objects"
CC = shutil.which("cc") or shutil.which("clang-22")

pytestmark = pytest.mark.skipif(not CC, reason="no C compiler")

SCALE = """
func.func @scale(%x: tensor<?xf32>, %by: f32, %n: index) -> tensor<?xf32> {
  %whole = arith.index_cast %n : index to i32
  %offset = arith.sitofp %whole : i32 to f32
  %y = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (i)>],
                       iterator_types = ["parallel"]}
      ins(%x : tensor<?xf32>) outs(%x : tensor<?xf32>) {
  ^bb0(%in: f32, %out: f32):
    %product = arith.mulf %in, %by : f32
    %result = arith.OPERATION %product, %offset : f32
    linalg.yield %result : f32
  } -> tensor<?xf32>
  return %y : tensor<?xf32>
}
"""

BOTH = r"""
#include "plus.h"
#include "minus.h"
#include <stdio.h>

#define RUN(name)                                                             \
  vortex_##name##_module name;                                                \
  vortex_##name##_plan_scale name##Plan;                                      \
  if (vortex_##name##_load(context, &name) ||                                 \
      vortex_##name##_profile_scale(name, &most, &name##Plan) ||              \
      vortex_##name##_run_scale(name##Plan, &in, 2.5f, 7, &out, NULL))        \
    return puts(vortexGetLastError()), 1;                                     \
  printf("%g %g\n", y[0], y[1]);

int main(void) {
  VortexContextOptions options = {.size = sizeof(options)};
  VortexContext *context;
  if (vortexContextCreate(&options, &context))
    return 1;
  int64_t shape[] = {2};
  VortexProfileOptions most = {.size = sizeof(most), .numSymbols = 1, .symbols = shape};
  _Alignas(16) float x[] = {2, 4}, y[2];
  VortexTensor in = {sizeof(in), x, VORTEX_DEVICE_CPU, 0, VORTEX_TYPE_F32, 1, shape}, out = in;
  out.data = y;
  RUN(plus)
  RUN(minus)
}
"""


def run(*command):
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def emit(source, target, kind, folder):
    path = folder / f"{source.stem}.{kind[0]}"
    tool = vx.build_dir() / "bin" / "vortex-compile"
    run(tool, source, f"--target={target}", f"--emit={kind}", "-o", path)
    return path


def link(main, objects, folder):
    libraries = vx.build_dir() / "lib"
    flags = [f"-I{ROOT / 'include'}", f"-I{folder}", f"-L{libraries}", f"-Wl,-rpath,{libraries}"]
    run(CC, main, *objects, *flags, "-lVortexRuntime", "-lm", "-o", folder / "main")
    return folder / "main"


def build_example(target, folder):
    emit(EXAMPLE / "pages.mlir", target, "header", folder)
    kernels = emit(EXAMPLE / "pages.mlir", target, "object", folder)
    return link(EXAMPLE / "main.c", [kernels], folder)


@pytest.mark.devices("cpu", "cuda")
def test_example(device, tmp_path):
    assert run(build_example(device.target, tmp_path), device.name) == "4.5 0.5 8\n"


@pytest.mark.devices("cpu", "cuda")
@pytest.mark.parametrize("stored", sorted(STORED.iterdir()), ids=lambda folder: folder.name)
def test_objects_of_every_released_abi(device, stored, tmp_path):
    shutil.copy(stored / "pages.inc", tmp_path / "pages.h")
    program = link(EXAMPLE / "main.c", [stored / f"{device.name}.o"], tmp_path)
    assert run(program, device.name) == "4.5 0.5 8\n"


def test_object_for_another_device(tmp_path):
    program = build_example("sm_90a", tmp_path)
    done = subprocess.run([program, "cpu"], capture_output=True, text=True, check=False)
    assert done.returncode == 1
    assert "sm_90a" in done.stderr


@pytest.mark.parametrize("level", ["x86-64", "x86-64-v2", "x86-64-v3", "x86-64-v4"])
def test_an_object_for_a_level_runs_or_is_refused(level, tmp_path):
    program = build_example(level, tmp_path)
    done = subprocess.run([program, "cpu"], capture_output=True, text=True, check=False)
    assert done.stdout == "4.5 0.5 8\n" or f"compiled for {level}, but this" in done.stderr


def test_two_objects(tmp_path):
    objects = []
    for name, operation in [("plus", "addf"), ("minus", "subf")]:
        source = tmp_path / f"{name}.mlir"
        source.write_text(SCALE.replace("OPERATION", operation))
        emit(source, "cpu", "header", tmp_path)
        objects.append(emit(source, "cpu", "object", tmp_path))
    main = tmp_path / "main.c"
    main.write_text(BOTH)
    assert run(link(main, objects, tmp_path)) == "12 17\n-2 3\n"

    # A header does not link with the object of an edited source.
    source.write_text(SCALE.replace("OPERATION", "mulf"))
    emit(source, "cpu", "object", tmp_path)
    with pytest.raises(AssertionError, match=r"undefined.*vortex_minus_\w+_image"):
        link(main, objects, tmp_path)
