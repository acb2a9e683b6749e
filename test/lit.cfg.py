"""Configures lit. Run `lit build/test`, or any folder or file below it."""

import os
import platform
import shlex
import shutil
from pathlib import Path

import lit.formats

source_dir = Path(config.vortex_source_dir)
binary_dir = Path(config.vortex_binary_dir)

config.name = "Vortex"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir", ".test"]
config.excludes = ["Inputs", "execute", "sanitize", "unit"]
config.test_source_root = str(source_dir / "test")
config.test_exec_root = str(binary_dir / "test")

path = os.pathsep.join([str(binary_dir / "bin"), config.llvm_tools_dir, os.environ["PATH"]])
config.environment["PATH"] = path
config.environment["VORTEX_CACHE_DIR"] = str(binary_dir / "test" / "cache")

# lit pastes paths into commands as they are, which splits those with spaces. Ours come first and
# quote them; the shell joins a quoted path to whatever follows it.
if " " in f"{source_dir}{binary_dir}":
    config.substitutions += [(rf"%{name}\b", f"'%{{{name}:real}}'") for name in "sSt"]

config.substitutions += [
    (f"%{{{name}}}", shlex.quote(str(value)))
    for name, value in {
        "source": source_dir,
        "build": binary_dir,
        "cc": config.c_compiler,
        "cxx": config.cxx_compiler,
        "cmake": config.cmake,
        "libdir": config.install_libdir,
        "mlir": config.mlir_dir,
    }.items()
]

if platform.libc_ver() == ("glibc", "2.36"):
    config.available_features.add("glibc-2.36")

for tool in ("ptxas", "nvdisasm"):
    if shutil.which(tool, path=path):
        config.available_features.add(tool)
