//! Compiles a kernel and runs it on the CPU device, through the C API.
//!
//! With LIB as the folder that holds libsafecuda.so:
//!
//!     rustc --edition 2021 main.rs -L $LIB -C link-arg=-Wl,-rpath,$LIB && ./main

use std::ffi::{c_char, c_int, c_void, CStr, CString};
use std::ptr::{null, null_mut};

const SOURCE: &str = "
__global__ void square(int n, float x[n]) @ {block == ceil_div(n, 64), thread == 64} {
  long i = rank(thread);
  if (i < n) x[i] *= x[i];
}";

// From safecuda.h.
const INFER: c_int = 0;
const ARRAY: c_int = 2;
const FLOAT: c_int = 14;
const CPU: c_int = 1;

#[repr(C)]
struct Argument {
    kind: c_int,
    element: c_int,
    data: *mut c_void,
    bytes: usize,
    rank: c_int,
    shape: *const i64,
    strides: *const i64,
}

#[repr(C)]
struct Queue {
    device: c_int,
    stream: *mut c_void,
}

#[link(name = "safecuda")]
extern "C" {
    fn safecuda_last_error() -> *const c_char;
    fn safecuda_compile(
        path: *const c_char,
        text: *const c_char,
        options: *const c_void,
        program: *mut *mut c_void,
    ) -> c_int;
    fn safecuda_find_entry(
        program: *const c_void,
        name: *const c_char,
        entry: *mut *const c_void,
    ) -> c_int;
    fn safecuda_launch(
        entry: *const c_void,
        arguments: *const Argument,
        count: usize,
        queue: Queue,
    ) -> c_int;
    fn safecuda_free(program: *mut c_void);
}

fn check(status: c_int) -> Result<(), String> {
    match status {
        0 => Ok(()),
        _ => Err(unsafe { CStr::from_ptr(safecuda_last_error()) }
            .to_string_lossy()
            .into_owned()),
    }
}

struct Program(*mut c_void);

impl Program {
    fn compile(source: &str) -> Result<Self, String> {
        let text = CString::new(source).map_err(|error| error.to_string())?;
        let mut program = Program(null_mut());
        check(unsafe { safecuda_compile(null(), text.as_ptr(), null(), &mut program.0) })?;
        Ok(program)
    }

    /// Launches the program's one kernel, whose parameters are a length and an array.
    fn launch(&self, values: &mut [f32]) -> Result<(), String> {
        let shape = [values.len() as i64];
        let length = Argument {
            kind: INFER,
            element: 0,
            data: null_mut(),
            bytes: 0,
            rank: 0,
            shape: null(),
            strides: null(),
        };
        let array = Argument {
            kind: ARRAY,
            element: FLOAT,
            data: values.as_mut_ptr().cast(),
            rank: 1,
            shape: shape.as_ptr(),
            ..length
        };
        let mut entry = null();
        check(unsafe { safecuda_find_entry(self.0, null(), &mut entry) })?;
        check(unsafe {
            safecuda_launch(
                entry,
                [length, array].as_ptr(),
                2,
                Queue {
                    device: CPU,
                    stream: null_mut(),
                },
            )
        })
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        unsafe { safecuda_free(self.0) }
    }
}

fn main() -> Result<(), String> {
    let mut values = [1.0, 2.0, 3.0, 4.0];
    Program::compile(SOURCE)?.launch(&mut values)?;
    println!("{values:?}");

    // Without its guard, the kernel is rejected.
    if let Err(message) = Program::compile(&SOURCE.replace("if (i < n) ", "")) {
        println!("{message}");
    }
    Ok(())
}
