/* safecuda's C API. docs/c-api.md is its manual.
 *
 * libsafecuda has all of it. libsafecuda_runtime has all but safecuda_compile, and holds no compiler.
 * Any thread may call any function, on the same program too. None aborts, and none throws. */
#ifndef SAFECUDA_H
#define SAFECUDA_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The same numbers as the command's exit statuses. */
typedef enum safecuda_status {
  SAFECUDA_OK = 0,
  SAFECUDA_REJECTED = 1,      /* The program has an error. */
  SAFECUDA_BAD_USAGE = 2,     /* A wrong call, an unreadable file, or no GPU. */
  SAFECUDA_LAUNCH_FAILED = 3, /* A launch was refused, or a check, a fact or the device failed. */
  SAFECUDA_BUG = 70
} safecuda_status;

const char* safecuda_version(void);

/* What went wrong in this thread's last call that failed. It lasts until the next one fails. */
const char* safecuda_last_error(void);

/* Programs. All that a program hands out lasts as long as it does. */

typedef struct safecuda_program safecuda_program;

enum {
  SAFECUDA_NO_AUTO_SYNC = 1,
  SAFECUDA_DENY_RUNTIME_CHECKS = 2,
  SAFECUDA_DENY_UNSAFE = 4,
  SAFECUDA_NO_CACHE = 8
};

/* Zeros are the defaults. */
typedef struct safecuda_options {
  const char* arch;   /* "sm_90". By default the current GPU's. */
  const char* kernel; /* One entry point, with any template arguments. By default all of them. */
  uint32_t flags;
} safecuda_options;

/* Compiles `text`, or the file at `path` if `text` is null. Imports are found beside `path`. `options` may be
 * null. A rejected program is handed out too, with its diagnostics and no entry points: free it. */
safecuda_status safecuda_compile(const char* path, const char* text, const safecuda_options* options,
                                 safecuda_program** program);

/* Takes null too. Launches in flight finish first. No other call may be using the program. A failed check
 * that nothing has reported is printed, and the process then does not exit with 0. */
void safecuda_free(safecuda_program* program);

typedef struct safecuda_diagnostic {
  int is_error; /* Or else a warning. */
  const char* code;
  const char* message;
  const char* file;
  int line;
  int column;
  const char* text; /* All of it, as the command prints it. */
} safecuda_diagnostic;

size_t safecuda_diagnostic_count(const safecuda_program* program);
/* Like every function that takes an index, it gives null past the end. */
const safecuda_diagnostic* safecuda_diagnostic_at(const safecuda_program* program, size_t index);

/* Entry points: kernels and host functions. */

typedef struct safecuda_entry safecuda_entry;

typedef enum safecuda_type {
  SAFECUDA_STRUCT,
  SAFECUDA_BOOL,
  SAFECUDA_INT8,
  SAFECUDA_UINT8,
  SAFECUDA_INT16,
  SAFECUDA_UINT16,
  SAFECUDA_INT32,
  SAFECUDA_UINT32,
  SAFECUDA_INT64,
  SAFECUDA_UINT64,
  SAFECUDA_FP8_E4M3,
  SAFECUDA_FP8_E5M2,
  SAFECUDA_HALF,
  SAFECUDA_BFLOAT16,
  SAFECUDA_FLOAT,
  SAFECUDA_DOUBLE
} safecuda_type;

typedef struct safecuda_parameter {
  const char* name;
  safecuda_type type; /* Of the scalar, or of the array's elements, */
  size_t type_bytes;  /* with its size. */
  int rank;           /* 0 for a scalar. */
  int is_writable;
} safecuda_parameter;

size_t safecuda_entry_count(const safecuda_program* program);
const safecuda_entry* safecuda_entry_at(const safecuda_program* program, size_t index);
/* A null name finds the entry point that the options selected, or the only one. */
safecuda_status safecuda_find_entry(const safecuda_program* program, const char* name,
                                    const safecuda_entry** entry);

const char* safecuda_entry_name(const safecuda_entry* entry);
size_t safecuda_parameter_count(const safecuda_entry* entry);
const safecuda_parameter* safecuda_parameter_at(const safecuda_entry* entry, size_t index);

/* Launches. */

typedef enum safecuda_argument_kind {
  SAFECUDA_INFER,  /* An integer that the arrays' shapes or strides determine. */
  SAFECUDA_SCALAR, /* One `type` at `data`, in host memory. A number is converted, unless an integer would
                      change. */
  SAFECUDA_ARRAY,  /* Elements of `type` at `data`, with `rank`, `shape` and `strides`. */
  SAFECUDA_BUFFER  /* `bytes` bytes at `data`, which hold the array as it is declared. */
} safecuda_argument_kind;

typedef struct safecuda_argument {
  safecuda_argument_kind kind;
  safecuda_type type;
  const void* data;
  size_t bytes; /* A buffer's size, or for SAFECUDA_STRUCT one struct's. */
  int rank;
  const int64_t* shape;
  const int64_t* strides; /* In elements. Null means row-major. */
} safecuda_argument;

typedef enum safecuda_device { SAFECUDA_CUDA, SAFECUDA_CPU } safecuda_device;

/* Where work runs. A stream is a CUstream or a cudaStream_t of the thread's current context; a thread that
 * has no context gets GPU 0's primary one. The CPU device takes host memory, and is done when a launch
 * returns. */
typedef struct safecuda_queue {
  safecuda_device device;
  void* stream;
} safecuda_queue;

static inline safecuda_queue safecuda_on_stream(void* stream) {
  safecuda_queue queue = {SAFECUDA_CUDA, stream};
  return queue;
}

static inline safecuda_queue safecuda_on_cpu(void) {
  safecuda_queue queue = {SAFECUDA_CPU, 0};
  return queue;
}

/* Checks the arguments, one for each parameter, and submits the work without waiting for it. */
safecuda_status safecuda_launch(const safecuda_entry* entry, const safecuda_argument* arguments, size_t count,
                                safecuda_queue queue);

/* Waits for the queue. A run-time check that fails on a GPU is reported once: here, or by an earlier launch
 * of the same entry point, which then does not run. This also reports one in a CUDA graph whose program has
 * been freed. If nothing does, it is printed at exit, where a status of 0 becomes SAFECUDA_LAUNCH_FAILED. */
safecuda_status safecuda_wait(const safecuda_program* program, safecuda_queue queue);

/* A source of the GPU memory that launches take: a host function's scratch, a kernel's counters, and what
 * the tests of facts need. */
typedef struct safecuda_allocator {
  /* Memory on that GPU, aligned to 256 bytes, for work on `stream`. Null if there is none. */
  void* (*allocate)(void* context, size_t bytes, int gpu, void* stream);
  /* Comes before the launch returns, so the work that `stream` holds may still use the memory. */
  void (*release)(void* context, void* memory, size_t bytes, int gpu, void* stream);
  void* context;
  /* Whether what it gives during a stream capture stays the graph's after `release`. If not, the graph
   * allocates for itself. */
  int serves_graphs;
} safecuda_allocator;

/* Every later launch of the process uses a copy of `allocator`, on the launching thread. Null brings back
 * safecuda's own pool. */
safecuda_status safecuda_set_allocator(const safecuda_allocator* allocator);

/* For the headers that `safecuda build --emit header` writes: a program that is loaded on first use, and
 * kept. */

typedef struct safecuda_embedded {
  const char* image;
  size_t bytes;
  safecuda_program* program;
} safecuda_embedded;

safecuda_status safecuda_load_embedded(safecuda_embedded* embedded, const safecuda_program** program);

#ifdef __cplusplus
}
#endif

#endif
