# FOLDER/unit_WHAT.c, FOLDER/driver_WHAT.c and fuzz/FOLDER_WHAT.c each become a program, named
# KIND_FOLDER_WHAT and linked with FOLDER's library. project/test_units.py runs the unit tests and
# fuzz targets; other tests feed the drivers.
function(test_program kind folder what source)
  add_executable(${kind}_${folder}_${what} ${source} ${ARGN})
  target_link_libraries(${kind}_${folder}_${what} PRIVATE flamekit_${folder})
endfunction()

file(GLOB sources CONFIGURE_DEPENDS */unit_*.c */driver_*.c)
foreach(source IN LISTS sources)
  string(REGEX MATCH "([a-z]+)/([a-z]+)_([a-z0-9_]+)\\.c$" _ ${source})
  test_program(${CMAKE_MATCH_2} ${CMAKE_MATCH_1} ${CMAKE_MATCH_3} ${source})
endforeach()

file(GLOB sources CONFIGURE_DEPENDS fuzz/*_*.c)
foreach(source IN LISTS sources)
  string(REGEX MATCH "/([a-z]+)_([a-z0-9_]+)\\.c$" _ ${source})
  if(FLAMEKIT_LIBFUZZER)
    test_program(fuzz ${CMAKE_MATCH_1} ${CMAKE_MATCH_2} ${source})
    target_link_options(fuzz_${CMAKE_MATCH_1}_${CMAKE_MATCH_2} PRIVATE -fsanitize=fuzzer)
  else()
    test_program(fuzz ${CMAKE_MATCH_1} ${CMAKE_MATCH_2} ${source} fuzz/replay.c)
  endif()
endforeach()
