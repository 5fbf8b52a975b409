cmake_minimum_required(VERSION 3.18)
project(flamekit VERSION 0.1.0 DESCRIPTION "Flame graph toolkit" LANGUAGES C)

option(FLAMEKIT_WERROR "Treat warnings as errors" OFF)
option(FLAMEKIT_CAIRO "Draw PNG and PDF, through cairo" ON)
option(FLAMEKIT_TESTS "Build the unit tests and fuzz targets" OFF)
option(FLAMEKIT_LIBFUZZER "Link the fuzz targets with libFuzzer (needs clang)" OFF)
set(FLAMEKIT_SANITIZE "" CACHE STRING "Value for -fsanitize=, such as address,undefined")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

include(GNUInstallDirs)
include(cmake/Dependencies.cmake)
include(cmake/Targets.cmake)

# Each folder uses only those before it.
foreach(folder core demangle symbols record collapse flamegraph causal)
  add_subdirectory(${folder})
endforeach()
include(cmake/Install.cmake)

if(FLAMEKIT_TESTS)
  add_subdirectory(tests)
endif()
