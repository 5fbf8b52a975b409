set(THREADS_PREFER_PTHREAD_FLAG ON)
find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)

# Each becomes the target PkgConfig::<name>.
set(packages zlib libdeflate libzstd liblzma libelf libdw expat libpcre2-8)
if(FLAMEKIT_CAIRO)
  list(APPEND packages cairo fontconfig)
endif()
foreach(package IN LISTS packages)
  pkg_check_modules(${package} REQUIRED IMPORTED_TARGET ${package})
endforeach()

find_library(IBERTY_LIBRARY iberty REQUIRED)
find_path(IBERTY_INCLUDE_DIR libiberty/demangle.h REQUIRED)
