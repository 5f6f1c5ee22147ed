" safecuda is C++ with a few more words.
if exists("b:current_syntax")
  finish
endif
let c_no_curly_error = 1
runtime! syntax/cpp.vim

syntax keyword safecudaScope at invoke produce consume unsafe
syntax keyword safecudaLevel thread warp warpgroup block grid
syntax keyword safecudaQualifier __global__ __device__ __host__ __shared__ SHARED SMEM REGS streaming stride
syntax keyword safecudaType tile pipeline counter latch half bfloat16 fp8_e4m3 fp8_e5m2
syntax keyword safecudaBuiltin __threadId __blockId threadIdx blockIdx blockDim gridDim
syntax match safecudaOperator "<>\|@"
syntax match safecudaSize "\<\d\+K\?B\>"

highlight default link safecudaScope Statement
highlight default link safecudaLevel Special
highlight default link safecudaQualifier StorageClass
highlight default link safecudaType Type
highlight default link safecudaBuiltin Constant
highlight default link safecudaOperator Operator
highlight default link safecudaSize Number
let b:current_syntax = "safecuda"
