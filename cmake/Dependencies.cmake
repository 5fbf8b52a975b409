set(THREADS_PREFER_PTHREAD_FLAG ON)
find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)

# Each becomes the target PkgConfig::<name>.
foreach(package zlib libdeflate libzstd liblzma libelf libdw expat jansson libpcre2-8 cairo
    fontconfig)
  pkg_check_modules(${package} REQUIRED IMPORTED_TARGET ${package})
endforeach()

find_library(IBERTY_LIBRARY iberty REQUIRED)
find_path(IBERTY_INCLUDE_DIR libiberty/demangle.h REQUIRED)
