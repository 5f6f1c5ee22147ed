"""Uses an installed safecuda as other projects do: from CMake, from C and from Rust."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
from conftest import BUILD, ROOT


def output_of(*line):
    done = subprocess.run(line, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, encoding="utf-8")
    assert done.returncode == 0, done.stdout
    return done.stdout


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    output_of("cmake", "--install", BUILD, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved here")


@pytest.mark.parametrize("generator", ["Ninja", "Unix Makefiles"])
def test_the_cmake_example_follows_its_imports(prefix, generator):
    if generator != "Ninja" and not shutil.which("make"):
        pytest.skip("needs make")
    shutil.copytree(ROOT / "examples" / "cmake", "my project")
    device = os.getenv("SAFECUDA_TEST_DEVICE", "cpu")
    options = [f"-DCMAKE_PREFIX_PATH={prefix}", f"-DWITH_CUDA={device == 'cuda'}"]
    output_of("cmake", "-S", "my project", "-B", "build", "-G", generator, *options)
    output_of("cmake", "--build", "build")
    program = ["build/saxpy", device]
    assert "y[999] = 1999\n" in output_of(*program) and "overlaps" in output_of(*program)
    assert "libz3" not in output_of("ldd", "build/saxpy")
    assert "Checking and compiling" not in output_of("cmake", "--build", "build")

    imported = Path("my project/blend.scu")
    imported.write_text(imported.read_text().replace("+ y", "- y"))
    output_of("cmake", "--build", "build")
    assert "y[999] = 1997\n" in output_of(*program)


@pytest.mark.parametrize("name", ["a;b.scu", "$(shell touch ran).scu"])
def test_cmake_refuses_a_name_that_would_not_stay_one(prefix, name):
    Path("CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 3.24)
        project(p NONE)
        find_package(safecuda REQUIRED)
        safecuda_add_library(k [[{name}]])""")
    line = ["cmake", "-B", "build", "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={prefix}"]
    assert "cannot build" in subprocess.run(line, capture_output=True, text=True).stderr


def test_a_header_serves_c_and_cpp_in_one_program(prefix):
    Path("2 odd-names.scu").write_text("""
        // "Text" that must stay text: */ ??/ \\\\ é
        struct P { int i; float f; };
        __global__ void wait() {}
        __global__ void k(half restrict, P queue, const half h[1], float errno[1]) @ {block == 1, thread == 1} {
          errno[0] = float(restrict) + queue.i + queue.f + float(h[0]);
        }""")
    output_of(prefix / "bin" / "safecuda", "build", "2 odd-names.scu", "-o", "odd-names.h")
    Path("call.c").write_text("""
        #include <errno.h>
        #include "odd-names.h"
        int call(float* out, size_t count) {
          const struct { int i; float f; } p = {10, 0.25f};
          const uint16_t one = 0x3C00;
          return odd_names_k(0.5f, &p, sizeof p, &one, sizeof one, out, count, safecuda_on_cpu());
        }""")
    Path("main.cpp").write_text("""
        #include <cstdio>
        #include "odd-names.h"
        extern "C" int call(float* out, size_t count);
        int main() {
          float out = 0;
          const int refused = call(&out, 0), done = call(&out, 1);
          std::printf("%d %d %g %d", refused, done, out, odd_names_wait(safecuda_on_cpu()));
        }""")
    flags = ["-Wall", "-Wextra", "-Werror", "-pedantic", f"-I{prefix}/include"]
    output_of("cc", "-std=c99", *flags, "-c", "call.c")
    libraries = [f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib", "-lsafecuda_runtime"]
    output_of("c++", "-std=c++11", *flags, "main.cpp", "call.o", *libraries)
    assert output_of("./a.out") == "3 0 11.75 0"


def test_a_header_brings_the_tests_of_its_facts(prefix):
    mock = BUILD / "tests/mock_cuda"
    if not (mock / "libcuda.so.1").exists():
        pytest.skip("the mock driver has not been built")
    Path("facts.scu").write_text("""
        __global__ void k(int n, int step, const short a[n] stride(step), int blocks) @ {block == blocks}
            requires(ascending(a) && distinct(a)) {}""")
    output_of(prefix / "bin" / "safecuda", "build", "facts.scu", "--arch", "sm_90", "-o", "facts.h")
    Path("main.c").write_text("""
        #include <stdio.h>
        #include "facts.h"
        void mock_cuda_capture(bool);
        const char* mock_cuda_take_log(void);
        static int16_t a[10000] = {1, 0};
        int main(void) {
          if (facts_k(2, 1, a, 2, 1, safecuda_on_cpu()) == SAFECUDA_LAUNCH_FAILED) puts(safecuda_last_error());
          mock_cuda_capture(true); /* So that any address will do. */
          const int failed = facts_k(9, 1, a, 9, 1, safecuda_on_stream((void*)16)) ||
                             facts_k(4999, 2, a + 1, 9999, 0, safecuda_on_stream((void*)16));
          puts(failed ? safecuda_last_error() : mock_cuda_take_log());
          mock_cuda_capture(false);
        }""")
    folders = [flag for path in (prefix / "lib", mock) for flag in (f"-L{path}", f"-Wl,-rpath,{path}")]
    output_of("cc", f"-I{prefix}/include", "main.c", *folders, "-lsafecuda_runtime", "-lcuda")
    lines = output_of("./a.out").splitlines()
    assert lines[0].endswith("`ascending(a)` is false: a[0] is 1, and a[1] is 0")
    launched = [line[4:].split("_")[0] for line in lines if line.startswith("16: ") and "clear" not in line]
    assert launched == ["hash", "k", "scan", "hash", "k"]


@pytest.mark.skipif(shutil.which("rustc") is None, reason="needs rustc")
def test_the_rust_example(prefix):
    source, lib = ROOT / "examples" / "rust" / "main.rs", prefix / "lib"
    output_of("rustc", "--edition", "2021", source, "-L", lib, "-C", f"link-arg=-Wl,-rpath,{lib}")
    output = output_of("./main")
    assert output.startswith("[1.0, 4.0, 9.0, 16.0]\n") and "error[bounds]" in output
