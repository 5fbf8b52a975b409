set(THREADS_PREFER_PTHREAD_FLAG ON)
find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)

if(FLAMEKIT_STATIC)
  set(CMAKE_FIND_LIBRARY_SUFFIXES .a)
  list(APPEND PKG_CONFIG_EXECUTABLE --static)
endif()

# Each becomes the target PkgConfig::<name>.
set(packages zlib libzstd liblzma libelf libdw expat libpcre2-8)
if(FLAMEKIT_CAIRO)
  list(APPEND packages cairo fontconfig)
endif()
foreach(package IN LISTS packages)
  pkg_check_modules(${package} REQUIRED IMPORTED_TARGET ${package})
endforeach()

# flamekit_find(TARGET LIBRARY HEADER [SUBFOLDER...]): for a library that may have no .pc file.
function(flamekit_find target library header)
  find_library(${library}_LIBRARY ${library})
  find_path(${library}_INCLUDE_DIR ${header} PATH_SUFFIXES ${ARGN})
  if(NOT ${library}_LIBRARY OR NOT ${library}_INCLUDE_DIR)
    message(FATAL_ERROR "lib${library} or ${header} is missing; see docs/installing.md")
  endif()
  add_library(${target} INTERFACE IMPORTED)
  target_link_libraries(${target} INTERFACE ${${library}_LIBRARY})
  target_include_directories(${target} INTERFACE ${${library}_INCLUDE_DIR})
endfunction()

flamekit_find(PkgConfig::libdeflate deflate libdeflate.h)
# Fedora keeps the header outside libiberty/.
flamekit_find(iberty::iberty iberty demangle.h libiberty)
