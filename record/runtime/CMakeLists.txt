# flamekit_runtime(NAME FOLDER...): a module of this folder's files and those of the subfolders. It
# needs no library, so it loads beside any C library, and it is bound at once, since the loader
# must not run inside malloc() or a signal handler.
function(flamekit_runtime name)
  flamekit_module(${name} . ${ARGN})
  target_compile_options(${name} PRIVATE -O2 -ffreestanding -fasynchronous-unwind-tables
    -fno-stack-protector -U_FORTIFY_SOURCE)
  if(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64")
    target_compile_options(${name} PRIVATE -mno-outline-atomics)
  endif()
  target_link_options(${name} PRIVATE -nostdlib LINKER:-z,now LINKER:-z,defs)
  add_dependencies(flamekit_record ${name})
endfunction()

flamekit_runtime(flamekit-heap preload heap ../hooks)
# It runs in the midst of calls whose vector registers it does not save. The frame pointers are for
# a sanitizer's own stack traces.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|x86_64")
  target_compile_options(flamekit-heap PRIVATE -mgeneral-regs-only -fno-omit-frame-pointer)
endif()
target_link_options(flamekit-heap PRIVATE LINKER:-z,initfirst)
flamekit_runtime(flamekit-timer preload timer)
